sparseops_library(sparseops_ops
  SOURCES
    attributes.cc
    op.cc
  LINK sparseops_backend)
