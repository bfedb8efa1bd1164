# Only tests/fuzz/soak builds this folder. Other builds know its sources, so that they are linted.
set(SPARSEOPS_SANITIZER "" CACHE STRING "address or thread, for a build with that sanitizer's flags")

if(SPARSEOPS_SANITIZER)
  # This code runs for each input, and its own coverage would only mislead a fuzzer.
  add_compile_options(-O1 -fno-sanitize=fuzzer-no-link)
endif()

add_library(sparseops_history OBJECT ../server/durability/history.cc)
target_link_libraries(sparseops_history PUBLIC sparseops_test_support sparseops_engine)

# A library of wrap.h's wrappers.
function(sparseops_wrappers name source)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} text)
  string(REGEX REPLACE "\"\n *\"" "" text "${text}") # joins a string that is split over lines
  string(REGEX MATCHALL "\"(_Z|grpc_)[A-Za-z0-9_]+" symbols "${text}")
  list(TRANSFORM symbols REPLACE "\"" LINKER:--wrap=)
  add_library(${name} OBJECT ${source})
  target_link_libraries(${name} PRIVATE sparseops_core absl::synchronization)
  target_link_options(${name} INTERFACE ${symbols})
endfunction()

if(SPARSEOPS_SANITIZER STREQUAL thread)
  sparseops_wrappers(sparseops_wrappers visible_locks.cc)
  sparseops_wrappers(sparseops_grpc_wrappers visible_queue.cc)
  set(grpc_wrappers sparseops_grpc_wrappers)
else()
  sparseops_wrappers(sparseops_wrappers exact_memory.cc)
endif()

function(sparseops_sanitized name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINK" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE sparseops_wrappers ${ARG_LINK})
endfunction()

sparseops_sanitized(planted SOURCES planted.cc LINK sparseops_core absl::synchronization)
# Without mimalloc, which would take the place of the sanitizer's allocator.
sparseops_sanitized(sanitized-server LINK sparseops_main sparseops_cuda ${grpc_wrappers})
sparseops_sanitized(stress_tests
  SOURCES stress_test.cc LINK sparseops_history sparseops_cuda GTest::gtest_main)
if(SPARSEOPS_SANITIZER)
  foreach(tests backend_tests server_tests wire_tests)
    target_link_libraries(${tests} PRIVATE sparseops_wrappers)
  endforeach()
endif()

sparseops_library(sparseops_fuzz
  SOURCES data_directory.cc fuzzer.cc message_mutator.cc
  LINK sparseops_engine sparseops_cuda sparseops_wire sparseops_test_support)
foreach(target files log requests snapshot)
  sparseops_sanitized(fuzz_${target} SOURCES fuzz_${target}.cc LINK sparseops_fuzz sparseops_history)
  target_link_options(fuzz_${target} PRIVATE -fsanitize=fuzzer)
endforeach()
target_link_libraries(fuzz_files PRIVATE sparseops_server)
target_link_libraries(fuzz_requests PRIVATE sparseops_server)
target_sources(fuzz_requests PRIVATE request_seeds.cc)
target_compile_definitions(fuzz_requests PRIVATE CASES="${PROJECT_SOURCE_DIR}/tests/cases")

# The engine's share of backend_tests, for ThreadSanitizer: the kernels' tests run on one thread.
if(SPARSEOPS_SANITIZER)
  get_target_property(sources sparseops_backend_suite SOURCES)
  list(FILTER sources INCLUDE REGEX ^server/)
  list(TRANSFORM sources PREPEND ../)
  sparseops_sanitized(engine_tests SOURCES ${sources} ../support/native_backends.cc
    LINK sparseops_engine sparseops_cuda sparseops_test_support GTest::gtest_main)
  target_compile_options(engine_tests PRIVATE -O0)
endif()
