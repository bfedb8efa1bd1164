sparseops_library(sparseops_core
  SOURCES
    broadcast.cc
    dtype.cc
    flat_batch.cc
    magnitude.cc
    offsets.cc
    row_list.cc
    sort.cc
    tensor.cc
    unique.cc
  LINK sparseops_base absl::inlined_vector)
target_compile_options(sparseops_core PRIVATE -O3)
