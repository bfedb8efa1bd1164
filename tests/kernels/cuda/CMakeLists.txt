sparseops_test(cuda_emulated_tests
  SOURCES ../../support/emulated_backends.cc device_test.cc emulator_test.cu
  LINK sparseops_backend_suite sparseops_cuda_emulated)
sparseops_emulate(emulator_test.cu)

sparseops_test(cuda_gpu_tests
  SOURCES ../../support/gpu_backends.cc
  LINK sparseops_backend_suite sparseops_cuda)

if(SPARSEOPS_HAVE_CUDA)
  foreach(family pool step)
    foreach(architecture sm_80 sm_90)
      add_test(NAME CudaKernelsDoNotSpill/${family}_${architecture}
        COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/no_spills.sh ${CMAKE_CUDA_COMPILER} -std=c++17
          ${SPARSEOPS_NVCC_OPTIONS} -arch=${architecture} -I${PROJECT_SOURCE_DIR}
          -I${PROJECT_SOURCE_DIR}/kernels/core/include
          ${PROJECT_SOURCE_DIR}/kernels/cuda/${family}.cu)
    endforeach()
  endforeach()
endif()

# For the end-to-end tests. AddressSanitizer takes mimalloc's place.
add_executable(sparseops-server-emulated)
target_link_libraries(sparseops-server-emulated PRIVATE sparseops_main sparseops_cuda_emulated)
