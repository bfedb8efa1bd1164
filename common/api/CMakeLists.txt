sparseops_library(sparseops_api
  SOURCES
    calls.cc
    checked_batch.cc
    checks.cc
    initializer.cc
    parsed_defaults.cc
    table_spec.cc
  LINK sparseops_ops)
