sparseops_library(sparseops_cpu
  SOURCES
    bag_backward.cc
    copy.cc
    device.cc
    map.cc
    map_scalar.cc
    map_vector.cc
    pool.cc
    quantize.cc
    reduce.cc
    splice.cc
    step.cc
    top_k.cc
  LINK sparseops_backend hwy::hwy)
# That leaves AVX-512, AVX2, and plain code for everything older.
target_compile_definitions(sparseops_cpu PUBLIC "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4)")
set_source_files_properties(map.cc map_scalar.cc map_vector.cc PROPERTIES COMPILE_OPTIONS -O3)
