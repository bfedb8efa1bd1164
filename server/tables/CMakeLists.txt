sparseops_library(sparseops_tables
  SOURCES
    admission.cc
    catalog.cc
    cut.cc
    index_cut.cc
    locks.cc
    mutexes.cc
    recency.cc
    snapshot_cut.cc
    table.cc
    table_changes.cc
    table_upkeep.cc
  LINK sparseops_rows absl::cleanup absl::flat_hash_map absl::flat_hash_set)
