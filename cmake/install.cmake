# What `cmake --install` writes. docs/install.md has the layout.
include(GNUInstallDirs)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME program)

# The program looks for its other parts in its own folder, so they share a private one, and bin has a link.
set(own_folder ${CMAKE_INSTALL_LIBEXECDIR}/lockstep)
install(TARGETS lockstep DESTINATION ${own_folder})
file(RELATIVE_PATH from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBEXECDIR}/lockstep/lockstep)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/link)
file(CREATE_LINK ${from_bin} ${PROJECT_BINARY_DIR}/link/lockstep SYMBOLIC)
install(FILES ${PROJECT_BINARY_DIR}/link/lockstep TYPE BIN)

# Programs are linked with their final search paths. To rewrite one later CMake pads it with an empty entry, which
# the loader takes for the working folder.
set(final_paths BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
set_target_properties(lockstep PROPERTIES ${final_paths} INSTALL_RPATH $ORIGIN)
# LD_LIBRARY_PATH must come before those folders, though conda-forge's compilers ask for the opposite.
target_link_options(lockstep PRIVATE LINKER:--enable-new-dtags)
if(TARGET lockstep-parquet)
  set_target_properties(lockstep-parquet PROPERTIES ${final_paths})
  # `make build` leaves it unbuilt.
  install(TARGETS lockstep-parquet DESTINATION ${own_folder} COMPONENT parquet OPTIONAL)
endif()
if(TARGET lockstep-cuda)
  install(TARGETS lockstep-cuda DESTINATION ${own_folder} COMPONENT cuda)
endif()

# As in a clone, so that the manual's links and the examples' paths hold. The examples learn from the sources.
set(manual ${CMAKE_INSTALL_DATAROOTDIR}/doc/lockstep)
install(FILES README.md DESTINATION ${manual})
install(DIRECTORY docs examples DESTINATION ${manual} PATTERN runs EXCLUDE)
install(DIRECTORY src DESTINATION ${manual} FILES_MATCHING PATTERN *.?pp)

install(FILES src/cli/completions/lockstep.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME lockstep)
install(FILES src/cli/completions/lockstep.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
install(FILES src/cli/completions/lockstep.zsh DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions RENAME _lockstep)
# Under /usr, Debian's zsh looks only here.
install(FILES src/cli/completions/lockstep.zsh DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions RENAME _lockstep)
