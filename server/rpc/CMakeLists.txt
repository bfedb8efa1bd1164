sparseops_library(sparseops_rpc
  SOURCES
    address.cc
    dispatcher.cc
    health.cc
    load.cc
    messages.cc
    native.cc
    native_streams.cc
    server.cc
  LINK sparseops_engine sparseops_checkpoint sparseops_health_proto sparseops_static_grpc)

add_subdirectory(kserve)
