sparseops_library(sparseops_checkpoint
  SOURCES
    block_cutter.cc
    checkpoint.cc
    export_writer.cc
    input_file.cc
    manifest.cc
    matrices.cc
    npy.cc
    output_file.cc
    safetensors.cc
    shares.cc
    table_reader.cc
  LINK sparseops_proto nlohmann_json::nlohmann_json PkgConfig::xxhash)
