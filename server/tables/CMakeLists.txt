add_subdirectory(../storage ../storage)

sparseops_library(sparseops_tables
  SOURCES
    admission.cc
    arena.cc
    catalog.cc
    commit.cc
    cut.cc
    format.cc
    initializer.cc
    key_index.cc
    ledger.cc
    locks.cc
    recency.cc
    records.cc
    recovery.cc
    snapshot_cut.cc
    spec.cc
    store.cc
    table.cc
    table_changes.cc
    table_file.cc
  LINK sparseops_ops sparseops_storage absl::cleanup absl::flat_hash_map absl::flat_hash_set absl::synchronization PkgConfig::xxhash)
