sparseops_library(sparseops_protocols
  SOURCES
    health.cc
    native/methods.cc
    native/streams.cc
    open_inference/datatypes.cc
    open_inference/methods.cc
    open_inference/models.cc
    open_inference/regions.cc
    open_inference/shared_object.cc
    open_inference/shared_tensors.cc
    open_inference/statistics.cc
    open_inference/table_model.cc
    open_inference/wire.cc
    reflection.cc
  LINK sparseops_messages sparseops_transport sparseops_health_proto sparseops_inference_proto)
set_source_files_properties(open_inference/methods.cc PROPERTIES
  COMPILE_DEFINITIONS SPARSEOPS_VERSION="${PROJECT_VERSION}")
