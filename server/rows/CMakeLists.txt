sparseops_library(sparseops_rows
  SOURCES
    arena.cc
    key_index.cc
    mutexes.cc
    record_check.cc
    records.cc
  LINK sparseops_api absl::synchronization)
