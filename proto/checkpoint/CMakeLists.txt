sparseops_library(sparseops_checkpoint
  SOURCES
    checkpoint.cc
    export_writer.cc
    input_file.cc
    manifest.cc
    npy.cc
    safetensors.cc
    shares.cc
    table_reader.cc
  LINK sparseops_proto nlohmann_json::nlohmann_json PkgConfig::xxhash)
# Headers are small, and the JSON library is slow to optimise.
set_source_files_properties(export_writer.cc manifest.cc safetensors.cc PROPERTIES COMPILE_OPTIONS -O0)
