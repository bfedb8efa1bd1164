sparseops_library(sparseops_ops
  SOURCES
    activations.cc
    attributes.cc
    binary.cc
    indices.cc
    cast.cc
    embedding.cc
    embedding_backward.cc
    embedding_call.cc
    finite.cc
    jagged.cc
    map.cc
    op.cc
    optimizer.cc
    pool.cc
    quantize.cc
    reduce.cc
    registry.cc
    row_format.cc
    segment.cc
    sparse_apply.cc
    step.cc
    top_k.cc
    unary.cc
  LINK sparseops_backend)
target_link_libraries(sparseops_ops PRIVATE hwy::hwy)
set_source_files_properties(finite.cc PROPERTIES COMPILE_OPTIONS -O3)
# Its plain loops are vectorised by the compiler, once for each SIMD target.
set_source_files_properties(row_format.cc PROPERTIES
  COMPILE_OPTIONS "-O3;-fno-trapping-math"
  COMPILE_DEFINITIONS "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4)")
