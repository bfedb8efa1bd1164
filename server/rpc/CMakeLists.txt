sparseops_library(sparseops_rpc
  SOURCES
    attempts.cc
    call.cc
    call_memory.cc
    certificates.cc
    compression.cc
    credentials.cc
    dispatcher.cc
    health.cc
    load.cc
    messages.cc
    native.cc
    native_streams.cc
    open_calls.cc
    poller_trim.cc
    queue.cc
    reflection.cc
    request_call.cc
    server.cc
    session_call.cc
    small_file.cc
    stream_call.cc
    tls.cc
    tokens.cc
  LINK sparseops_engine sparseops_kserve sparseops_metrics OpenSSL::SSL ZLIB::ZLIB
    sparseops_checkpoint sparseops_health_proto sparseops_static_grpc)

add_subdirectory(kserve)
