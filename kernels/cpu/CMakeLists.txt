sparseops_library(sparseops_cpu
  SOURCES
    device.cc
  LINK sparseops_backend hwy::hwy)
# That leaves AVX-512, AVX2, and plain code for everything older.
target_compile_definitions(sparseops_cpu PUBLIC "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4)")
