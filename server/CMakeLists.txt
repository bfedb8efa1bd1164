add_subdirectory(storage)
add_subdirectory(rows)
add_subdirectory(tables)
add_subdirectory(durability)
add_subdirectory(engine)
add_subdirectory(net)
add_subdirectory(monitoring)
add_subdirectory(security)
add_subdirectory(transport)
add_subdirectory(protocols)

sparseops_library(sparseops_server SOURCES engine_metrics.cc preload.cc server.cc
  LINK sparseops_engine sparseops_protocols sparseops_checkpoint)

# All of the program but its CUDA back end.
add_library(sparseops_main OBJECT config.cc flags.cc main.cc signals.cc)
target_link_libraries(sparseops_main PUBLIC sparseops_server PRIVATE sparseops_flags PkgConfig::toml)
target_compile_definitions(sparseops_main PRIVATE SPARSEOPS_VERSION="${PROJECT_VERSION}")

add_executable(sparseops-server operator_new.cc)
# With glibc's allocator each large message would fault its pages in afresh.
target_link_libraries(sparseops-server PRIVATE mimalloc sparseops_main sparseops_cuda)
