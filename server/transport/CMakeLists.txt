sparseops_library(sparseops_transport
  SOURCES
    activity.cc
    attempts.cc
    call.cc
    call_memory.cc
    compression.cc
    dispatcher.cc
    open_calls.cc
    pollers.cc
    queue.cc
    request_call.cc
    session_call.cc
    stream_call.cc
  LINK sparseops_monitoring sparseops_security sparseops_wire ZLIB::ZLIB)
