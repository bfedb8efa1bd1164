# Without gRPC's libraries, which the Python module must link statically.
sparseops_library(sparseops_client_base
  SOURCES
    client.cc
    future.cc
    hash_key.cc
    internal/addresses.cc
    internal/call.cc
    internal/change_guard.cc
    internal/cluster.cc
    internal/connection.cc
    internal/dialer.cc
    internal/download.cc
    internal/fan_out.cc
    internal/messages.cc
    internal/planner.cc
    internal/process.cc
    internal/queue.cc
    internal/rename.cc
    internal/restore.cc
    internal/retries.cc
    internal/scatter.cc
    internal/security.cc
    internal/session.cc
    internal/sharded.cc
    internal/stream.cc
    internal/survey.cc
    internal/transfer.cc
    internal/upload.cc
    internal/verdict.cc
    program.cc
    progress.cc
    request_id.cc
    ../../common/sharding/split_batch.cc
  LINK sparseops_checkpoint sparseops_wire absl::cord absl::synchronization)
# Over shards, the client weighs bags and checks rows by the server's own rules.
target_link_libraries(sparseops_client_base PRIVATE sparseops_ops)
set_source_files_properties(internal/messages.cc PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
set_source_files_properties(../../common/sharding/split_batch.cc PROPERTIES COMPILE_OPTIONS -O3)

add_library(sparseops_client INTERFACE)
target_link_libraries(sparseops_client INTERFACE sparseops_client_base gRPC::grpc++)
