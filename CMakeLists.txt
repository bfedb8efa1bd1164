cmake_minimum_required(VERSION 3.25)
project(sparseops VERSION 0.2.0 LANGUAGES CXX)

option(SPARSEOPS_CUDA "Build the CUDA back end if the toolkit is present" ON)
option(SPARSEOPS_PYTHON "Build the Python module" ON)
option(SPARSEOPS_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})

include(cmake/Compiler.cmake)
include(cmake/Cuda.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(kernels)
add_subdirectory(proto)
add_subdirectory(server)
add_subdirectory(client)
if(SPARSEOPS_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
