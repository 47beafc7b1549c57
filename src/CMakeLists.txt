set(json nlohmann_json::nlohmann_json)

lockstep_library(base PUBLIC fmt::fmt Threads::Threads PRIVATE PkgConfig::xxhash ${json})
lockstep_library(graph ALSO ops PUBLIC lockstep_base)
lockstep_library(models ALSO llama PUBLIC lockstep_graph PRIVATE ${json})
lockstep_library(compile PUBLIC lockstep_graph)
lockstep_library(runtime PUBLIC lockstep_compile)
lockstep_library(backends/host PUBLIC lockstep_runtime)
lockstep_library(backends/local PUBLIC lockstep_runtime)
lockstep_library(backends/reference PUBLIC lockstep_host)
lockstep_library(backends/cpu ALSO products vector
                 PUBLIC lockstep_reference PRIVATE dnnl OpenMP::OpenMP_CXX PkgConfig::hwy)
lockstep_library(data PUBLIC lockstep_base PRIVATE simdjson::simdjson)
lockstep_library(checkpoint PUBLIC lockstep_models PRIVATE ${json})
lockstep_library(train/settings PUBLIC lockstep_base PRIVATE tomlplusplus::tomlplusplus ${json})
lockstep_library(train/report PUBLIC lockstep_base PRIVATE ${json})
lockstep_library(train PUBLIC lockstep_settings lockstep_report lockstep_checkpoint lockstep_data
                              lockstep_cpu lockstep_local PRIVATE OpenMP::OpenMP_CXX ${json})

# Highway compiles each of these files once per instruction set, by having it include itself.
lockstep_sources(vector_sources backends/cpu/vector)
set_source_files_properties(${vector_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

lockstep_sources(cli_sources cli)
add_executable(lockstep ${cli_sources})
target_link_libraries(lockstep PRIVATE lockstep_train CLI11::CLI11 ${json})
target_compile_definitions(lockstep PRIVATE LOCKSTEP_VERSION="${PROJECT_VERSION}")
set_target_properties(lockstep PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
