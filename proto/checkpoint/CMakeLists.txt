sparseops_library(sparseops_checkpoint
  SOURCES checkpoint.cc input_file.cc npy.cc safetensors.cc
  LINK sparseops_core nlohmann_json::nlohmann_json)
