# sparseops_cuda_emulated stands in for sparseops_cuda: the same sources on a host runtime.
get_target_property(host_sources sparseops_cuda HOST_SOURCES)
get_target_property(device_sources sparseops_cuda DEVICE_SOURCES)

sparseops_library(sparseops_cuda_emulated
  SOURCES access.cc faults.cc fiber.cc grid.cc heap.cc runtime.cc ${host_sources} ${device_sources}
  LINK sparseops_backend Threads::Threads)
target_include_directories(sparseops_cuda_emulated BEFORE PUBLIC include)

# Has the host compiler build these .cu files. Misalignment is an error on a GPU, and signed
# overflow is how 32-bit addressing shows.
function(sparseops_emulate)
  set(options -xc++ -O2 -g1 -fno-strict-aliasing -Wno-unknown-pragmas
    -fsanitize=address,alignment,signed-integer-overflow -fno-sanitize-recover=all
    -fno-sanitize-address-use-after-scope --param=asan-stack=0
    --param=asan-instrumentation-with-call-threshold=0)
  set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "${options}")
endfunction()

sparseops_emulate(${device_sources})
set_source_files_properties(faults.cc heap.cc runtime.cc PROPERTIES
  COMPILE_OPTIONS -fsanitize=address)
# These run for every thread or access of a kernel.
set_source_files_properties(access.cc fiber.cc grid.cc PROPERTIES
  COMPILE_OPTIONS "-O2;-fcf-protection=none")

target_link_options(sparseops_cuda_emulated INTERFACE -fsanitize=address,undefined)
foreach(size 1 2 4 8 16 N)
  target_link_options(sparseops_cuda_emulated INTERFACE
    LINKER:--wrap=__asan_load${size},--wrap=__asan_store${size})
endforeach()
