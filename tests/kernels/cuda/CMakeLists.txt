add_executable(cuda_emulated_tests ../../support/emulated_backends.cc)
target_link_libraries(cuda_emulated_tests
  sparseops_backend_suite sparseops_cuda_emulated GTest::gtest_main)

sparseops_test(cuda_gpu_tests
  SOURCES ../../support/gpu_backends.cc
  LINK sparseops_backend_suite sparseops_cuda)
