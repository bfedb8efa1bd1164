# Timed code is optimised, unlike the tests around it.
add_compile_options(-O2)

add_executable(time_client time_client.cc)
target_link_libraries(time_client PRIVATE sparseops_client)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
nanobind_add_module(benchmark_engine NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS engine_module.cc)
target_link_libraries(benchmark_engine PRIVATE sparseops_engine sparseops_cuda)
set_target_properties(benchmark_engine PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python)

add_custom_target(benchmarks)
add_dependencies(benchmarks benchmark_engine sparseops-server sparseops_python time_client)
