sparseops_library(sparseops_storage
  SOURCES directory.cc entry.cc entry_file.cc log.cc
  LINK sparseops_core absl::str_format absl::synchronization PkgConfig::xxhash)
