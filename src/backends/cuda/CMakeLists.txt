# The host code is compiled once. It is linked here with the kernels and NVIDIA's libraries, and in the tests with
# doubles of both.
lockstep_sources(host_sources . attention products rows transport)
add_library(lockstep_cuda OBJECT ${host_sources})
target_link_libraries(lockstep_cuda PUBLIC lockstep_gpu lockstep_transfers cuda_headers)

file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*.cu)
set(LOCKSTEP_KERNEL_SOURCES ${kernel_sources} CACHE INTERNAL "")

# NVIDIA's libraries are not instrumented, so sanitized builds have only the doubles.
if(LOCKSTEP_SANITIZE)
  return()
endif()
lockstep_nvcc(kernel_objects ${kernel_sources})
add_library(lockstep-cuda MODULE ${kernel_objects})
target_link_libraries(lockstep-cuda PRIVATE lockstep_cuda ${cuda_LIBRARY} ${cudart_LIBRARY} ${cublasLt_LIBRARY}
                                            ${nccl_LIBRARY})
# Always compiled, so that a build with cuDNN shows when it breaks.
add_library(lockstep_without_cudnn OBJECT cudnn/without_cudnn.cpp)
target_link_libraries(lockstep_without_cudnn PUBLIC lockstep_gpu cuda_headers)
if(LOCKSTEP_HAS_CUDNN)
  # The frontend only builds plans and passes addresses on, and takes minutes to optimise.
  add_library(lockstep_cudnn OBJECT cudnn/frontend.cpp)
  target_link_libraries(lockstep_cudnn PUBLIC lockstep_gpu cuda_headers cudnn_frontend)
  target_compile_definitions(lockstep_cudnn PRIVATE CUDNN_FRONTEND_SKIP_JSON_LIB)
  target_compile_options(lockstep_cudnn PRIVATE -O0 -g0)
  set_target_properties(lockstep_cudnn PROPERTIES UNITY_BUILD OFF)
  target_link_libraries(lockstep-cuda PRIVATE lockstep_cudnn)
else()
  target_link_libraries(lockstep-cuda PRIVATE lockstep_without_cudnn)
endif()
# With the old kind of tag, which conda-forge's compilers ask for, the toolkit's folder would come before LD_LIBRARY_PATH.
target_link_options(lockstep-cuda PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL LINKER:--enable-new-dtags)
# The driver's library was only a stub here, and must not be found when the module is loaded.
cmake_path(GET cudart_LIBRARY PARENT_PATH toolkit_libraries)
set_target_properties(lockstep-cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} BUILD_WITH_INSTALL_RPATH ON
                                               INSTALL_RPATH ${toolkit_libraries})
