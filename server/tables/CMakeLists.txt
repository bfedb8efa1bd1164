sparseops_library(sparseops_tables
  SOURCES
    arena.cc
    catalog.cc
    commit.cc
    initializer.cc
    key_index.cc
    ledger.cc
    locks.cc
    spec.cc
    table.cc
  LINK sparseops_ops absl::flat_hash_map absl::synchronization PkgConfig::xxhash)
