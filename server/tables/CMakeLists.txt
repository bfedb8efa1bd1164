sparseops_library(sparseops_tables
  SOURCES
    admission.cc
    arena.cc
    catalog.cc
    commit.cc
    cut.cc
    initializer.cc
    key_index.cc
    ledger.cc
    locks.cc
    recency.cc
    records.cc
    spec.cc
    table.cc
    table_changes.cc
  LINK sparseops_ops absl::flat_hash_map absl::synchronization PkgConfig::xxhash)
