sparseops_library(sparseops_base
  SOURCES
    environment.cc
    large_blocks.cc
    machine.cc
    memory.cc
    memory_meter.cc
    numbers.cc
    status.cc
    text.cc
    thread_pool.cc
    work_scope.cc
    workers.cc
  LINK absl::status absl::statusor absl::strings absl::function_ref absl::synchronization
    Threads::Threads)
target_compile_options(sparseops_base PRIVATE -O3)
