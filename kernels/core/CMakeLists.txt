sparseops_library(sparseops_core
  SOURCES
    broadcast.cc call_scope.cc dtype.cc flat_batch.cc large_blocks.cc memory.cc offsets.cc
    magnitude.cc row_list.cc sort.cc
    environment.cc numbers.cc status.cc text.cc tensor.cc unique.cc work_scope.cc workers.cc
  LINK absl::status absl::statusor absl::strings absl::inlined_vector absl::function_ref)
target_compile_options(sparseops_core PRIVATE -O3)
