# Without gRPC's libraries, which the Python module must link statically.
sparseops_library(sparseops_client_base
  SOURCES
    addresses.cc call.cc change_guard.cc client.cc cluster.cc connection.cc dialer.cc download.cc
    fan_out.cc future.cc hash_key.cc messages.cc planner.cc process.cc program.cc progress.cc
    queue.cc request_id.cc rename.cc restore.cc retries.cc scatter.cc security.cc session.cc sharded.cc
    split_batch.cc stream.cc survey.cc transfer.cc upload.cc verdict.cc
  LINK sparseops_checkpoint sparseops_proto absl::cord absl::synchronization)
# Over shards, the client weighs bags and checks rows by the server's own rules.
target_link_libraries(sparseops_client_base PRIVATE sparseops_ops)
set_source_files_properties(messages.cc PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
set_source_files_properties(split_batch.cc PROPERTIES COMPILE_OPTIONS -O3)

add_library(sparseops_client INTERFACE)
target_link_libraries(sparseops_client INTERFACE sparseops_client_base sparseops_proto gRPC::grpc++)
