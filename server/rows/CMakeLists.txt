sparseops_library(sparseops_rows
  SOURCES
    arena.cc
    fixed_rows.cc
    key_index.cc
    keyed_rows.cc
    mutexes.cc
    record_check.cc
    records.cc
  LINK sparseops_api absl::synchronization)
