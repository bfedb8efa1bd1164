# Timed code is optimised, unlike the tests around it.
add_compile_options(-O2)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

add_library(loopback_only MODULE loopback_only.cc)
set_target_properties(loopback_only PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_custom_target(benchmarks)
add_dependencies(benchmarks loopback_only sparseops-server sparseops_python)

# The Python module benchmark_NAME, from NAME_module.cc and these libraries, which it hides.
function(add_benchmark_module name)
  set(target benchmark_${name})
  nanobind_add_module(${target} NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${name}_module.cc)
  target_link_libraries(${target} PRIVATE ${ARGN})
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL)
  set_target_properties(${target} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python)
  add_dependencies(benchmarks ${target})
endfunction()

add_benchmark_module(engine sparseops_engine sparseops_cuda)
add_benchmark_module(client sparseops_client_base sparseops_static_grpc)
add_benchmark_module(bare sparseops_wire sparseops_static_grpc)
set_source_files_properties(bare_module.cc PROPERTIES COMPILE_OPTIONS -O3)
