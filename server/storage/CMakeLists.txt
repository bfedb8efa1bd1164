sparseops_library(sparseops_storage
  SOURCES directory.cc log.cc record.cc record_file.cc
  LINK sparseops_core absl::str_format absl::synchronization PkgConfig::xxhash)
