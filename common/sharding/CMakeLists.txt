sparseops_library(sparseops_sharding
  SOURCES
    split_batch.cc
    whole_table.cc
  LINK sparseops_api)
set_source_files_properties(split_batch.cc PROPERTIES COMPILE_OPTIONS -O3)
