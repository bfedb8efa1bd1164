sparseops_library(sparseops_durability
  SOURCES
    commit.cc
    database.cc
    forgotten_ids.cc
    format.cc
    ledger.cc
    snapshot_cut.cc
    snapshotter.cc
    store.cc
    table_file.cc
  LINK sparseops_tables sparseops_storage absl::btree PkgConfig::xxhash)
