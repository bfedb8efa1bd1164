sparseops_library(sparseops_kserve
  SOURCES
    datatypes.cc
    methods.cc
    models.cc
    regions.cc
    shared_object.cc
    shared_tensors.cc
    statistics.cc
    table_model.cc
    wire.cc
  LINK sparseops_engine sparseops_proto sparseops_inference_proto sparseops_static_grpc)
set_source_files_properties(methods.cc PROPERTIES
  COMPILE_DEFINITIONS SPARSEOPS_VERSION="${PROJECT_VERSION}")
