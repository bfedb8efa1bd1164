# Without gRPC's libraries, which the Python module must link statically.
sparseops_library(sparseops_client_base
  SOURCES client.cc connection.cc hash_key.cc messages.cc program.cc progress.cc request_id.cc
    transfer.cc
  LINK sparseops_checkpoint sparseops_proto absl::cord absl::synchronization)
set_source_files_properties(messages.cc PROPERTIES COMPILE_OPTIONS -ftree-vectorize)

add_library(sparseops_client INTERFACE)
target_link_libraries(sparseops_client INTERFACE sparseops_client_base sparseops_proto gRPC::grpc++)
