sparseops_library(sparseops_api
  SOURCES
    initializer.cc
    table_spec.cc
  LINK sparseops_ops)
