add_test(NAME Layering.EachFolderIncludesOnlyThoseBeforeIt
         COMMAND ${CMAKE_COMMAND} -DSOURCES=${PROJECT_SOURCE_DIR}/src
                                  -P ${CMAKE_CURRENT_SOURCE_DIR}/sources_test.cmake)
add_test(NAME Layering.PlantedViolationsAreFound
         COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_SOURCE_DIR}/violations_test.cmake)
add_test(NAME Layering.NoModelKnowsOfRanks
         COMMAND ${CMAKE_COMMAND} -DSOURCES=${PROJECT_SOURCE_DIR}/src
                                  -P ${CMAKE_CURRENT_SOURCE_DIR}/models_test.cmake)
