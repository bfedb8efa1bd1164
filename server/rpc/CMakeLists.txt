sparseops_library(sparseops_rpc
  SOURCES
    address.cc
    dispatcher.cc
    health.cc
    messages.cc
    native.cc
    server.cc
  LINK sparseops_engine sparseops_proto sparseops_health_proto gRPC::grpc++ gRPC::grpc++_reflection)
