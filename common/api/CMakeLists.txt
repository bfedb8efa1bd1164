sparseops_library(sparseops_api
  SOURCES
    calls.cc
    checked_batch.cc
    checks.cc
    initializer.cc
    table_spec.cc
  LINK sparseops_ops)
