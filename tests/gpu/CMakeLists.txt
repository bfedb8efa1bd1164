# Timed code is optimised, unlike the tests around it.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O2>)

add_executable(time_kernels_emulated time_kernels.cc)
target_link_libraries(time_kernels_emulated PRIVATE sparseops_ops sparseops_cuda_emulated)

if(SPARSEOPS_HAVE_CUDA)
  add_executable(time_kernels time_kernels.cc)
  target_link_libraries(time_kernels PRIVATE sparseops_ops sparseops_cuda)

  add_custom_target(gpu_pack
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/pack ${PROJECT_BINARY_DIR}/gpu-pack
      $<TARGET_FILE:cuda_gpu_tests> $<TARGET_FILE:time_kernels>
    VERBATIM)
else()
  add_custom_target(gpu_pack
    COMMAND echo "Packing needs the CUDA Toolkit, and nvcc was not found."
    COMMAND false
    VERBATIM)
endif()
