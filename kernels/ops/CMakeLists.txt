sparseops_library(sparseops_ops
  SOURCES
    activations.cc
    attributes.cc
    binary.cc
    cast.cc
    embedding.cc
    map.cc
    op.cc
    optimizer.cc
    pool.cc
    registry.cc
    segment.cc
    sparse_apply.cc
    step.cc
    unary.cc
  LINK sparseops_backend)
