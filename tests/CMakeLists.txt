find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# Tests are cheap to run and many to compile.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O0>)

sparseops_library(sparseops_test_support
  SOURCES support/backends.cc support/faulty_disk.cc support/tensors.cc
  LINK sparseops_ops sparseops_cpu GTest::gmock)

function(sparseops_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINK" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_LINK} sparseops_test_support GTest::gtest_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES TIMEOUT 300)
endfunction()

# The tests that run on every back end. A program links them with its own Backends().
add_library(sparseops_backend_suite OBJECT
  kernels/indices_test.cc
  kernels/embedding_backward_test.cc
  kernels/embedding_test.cc
  kernels/jagged_test.cc
  kernels/map_accuracy_test.cc
  kernels/map_test.cc
  kernels/row_format_test.cc
  kernels/quantize_test.cc
  kernels/reduce_test.cc
  kernels/segment_test.cc
  kernels/sparse_apply_test.cc
  server/durability/durability_test.cc
  server/durability/history.cc
  server/engine/program_test.cc
  server/engine/retention_test.cc
  server/engine/tables_test.cc
  server/engine/transfer_test.cc
  kernels/stream_test.cc
  kernels/top_k_test.cc
)
target_link_libraries(sparseops_backend_suite PUBLIC sparseops_test_support sparseops_engine)

sparseops_test(backend_tests SOURCES support/native_backends.cc LINK sparseops_backend_suite)

sparseops_test(base_tests
  SOURCES
    kernels/base/large_blocks_test.cc
    kernels/base/machine_test.cc
    kernels/base/memory_test.cc
    kernels/base/work_scope_test.cc
    kernels/magnitude_test.cc)

sparseops_test(server_tests
  SOURCES
    server/durability/ledger_test.cc
    server/durability/snapshot_cut_test.cc
    server/rows/key_index_test.cc
    server/tables/index_cut_test.cc
    server/tables/locks_test.cc
  LINK sparseops_engine)

sparseops_test(memory_tests
  SOURCES server/engine/memory_meter_test.cc ../server/operator_new.cc
  LINK sparseops_engine sparseops_cuda)

add_library(ignored_status OBJECT EXCLUDE_FROM_ALL kernels/base/ignored_status.cc)
target_link_libraries(ignored_status PRIVATE sparseops_core)
set_target_properties(ignored_status PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
add_test(NAME IgnoringAStatusDoesNotCompile
  COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} --target ignored_status)
set_tests_properties(IgnoringAStatusDoesNotCompile PROPERTIES
  PASS_REGULAR_EXPRESSION "error: ignoring return.*error: ignoring return")

sparseops_test(wire_tests
  SOURCES common/wire/codec_test.cc common/wire/envelope_test.cc common/wire/messages_test.cc
  LINK sparseops_messages gRPC::grpc++)

sparseops_test(transport_tests SOURCES server/transport/queue_test.cc LINK sparseops_transport)

sparseops_test(protocol_tests
  SOURCES
    server/protocols/import_stream_test.cc
    server/protocols/regions_test.cc
    server/protocols/shared_memory_test.cc
    ../server/operator_new.cc
  LINK sparseops_engine sparseops_protocols sparseops_checkpoint sparseops_cuda)

add_subdirectory(support/cuda_emulator)
add_subdirectory(kernels/cuda)
add_subdirectory(gpu)

add_subdirectory(benchmarks EXCLUDE_FROM_ALL)

add_subdirectory(client)
add_subdirectory(fuzz EXCLUDE_FROM_ALL)
