# Without gRPC's libraries, which the Python module must link statically.
sparseops_library(sparseops_client_base
  SOURCES call.cc client.cc cluster.cc connection.cc future.cc hash_key.cc messages.cc planner.cc
    process.cc program.cc progress.cc request_id.cc retries.cc security.cc stream.cc transfer.cc
  LINK sparseops_checkpoint sparseops_proto absl::cord absl::synchronization)
set_source_files_properties(messages.cc PROPERTIES COMPILE_OPTIONS -ftree-vectorize)

add_library(sparseops_client INTERFACE)
target_link_libraries(sparseops_client INTERFACE sparseops_client_base sparseops_proto gRPC::grpc++)
