sparseops_library(sparseops_tables
  SOURCES
    admission.cc
    catalog.cc
    index_cut.cc
    locks.cc
    placement.cc
    recency.cc
    snapshot_cut.cc
    table.cc
    table_changes.cc
    table_cut.cc
    upkeep.cc
  LINK sparseops_rows sparseops_cpu absl::cleanup absl::flat_hash_map absl::flat_hash_set
    spdlog::spdlog)
