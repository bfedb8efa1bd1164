sparseops_library(sparseops_tables
  SOURCES
    admission.cc
    builder.cc
    catalog.cc
    identity.cc
    index_cut.cc
    locks.cc
    placement.cc
    recency.cc
    retention.cc
    table.cc
    table_cut.cc
    upkeep.cc
  LINK sparseops_rows sparseops_cpu absl::cleanup absl::flat_hash_map absl::flat_hash_set
    spdlog::spdlog)
