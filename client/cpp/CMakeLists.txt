# This library leaves out gRPC's own, which the Python module must link statically.
sparseops_library(sparseops_client_base
  SOURCES
    client.cc
    future.cc
    internal/addresses.cc
    internal/call.cc
    internal/change_guard.cc
    internal/channel.cc
    internal/cluster.cc
    internal/connection.cc
    internal/dialer.cc
    internal/download.cc
    internal/driver.cc
    internal/encoding.cc
    internal/fan_out.cc
    internal/process.cc
    internal/queue.cc
    internal/restore.cc
    internal/retries.cc
    internal/scatter.cc
    internal/security.cc
    internal/session.cc
    internal/sharded_batch.cc
    internal/sharded_changes.cc
    internal/sharded_reads.cc
    internal/sharded_tables.cc
    internal/stream.cc
    internal/survey.cc
    internal/transfer.cc
    internal/upload.cc
    program.cc
    progress.cc
    request_id.cc
  LINK sparseops_checkpoint sparseops_messages sparseops_sharding absl::cord absl::synchronization)
set_source_files_properties(internal/encoding.cc PROPERTIES COMPILE_OPTIONS -ftree-vectorize)

add_library(sparseops_client INTERFACE)
target_link_libraries(sparseops_client INTERFACE sparseops_client_base gRPC::grpc++)
