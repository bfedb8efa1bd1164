sparseops_library(sparseops_ops
  SOURCES
    attributes.cc
    binary.cc
    cast.cc
    map.cc
    op.cc
  LINK sparseops_backend)
