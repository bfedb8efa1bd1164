# Its users add sparseops_cuda themselves, so that tests can put an emulated device in its place.
sparseops_library(sparseops_engine
  SOURCES
    alter.cc
    batch.cc
    catalog_change.cc
    engine.cc
    engine_tables.cc
    engine_transfers.cc
    eviction.cc
    export.cc
    fingerprints.cc
    import.cc
    lookup.cc
    program.cc
    recovery.cc
    replay.cc
    rows.cc
    step_check.cc
    update.cc
  LINK sparseops_durability)
