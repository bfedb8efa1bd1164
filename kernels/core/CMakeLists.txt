sparseops_library(sparseops_core
  SOURCES
    broadcast.cc call_scope.cc dtype.cc environment.cc flat_batch.cc large_blocks.cc magnitude.cc
    memory.cc memory_meter.cc numbers.cc offsets.cc row_list.cc sort.cc status.cc tensor.cc text.cc
    unique.cc work_scope.cc workers.cc
  LINK absl::status absl::statusor absl::strings absl::inlined_vector absl::function_ref)
target_compile_options(sparseops_core PRIVATE -O3)
