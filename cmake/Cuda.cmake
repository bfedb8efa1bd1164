# Sets SPARSEOPS_HAVE_CUDA, and prepares nvcc if it is there.
option(SPARSEOPS_CUDA_RELEASE "Compile for sm_80 and sm_90, with PTX for newer GPUs" OFF)

set(SPARSEOPS_HAVE_CUDA OFF)
if(SPARSEOPS_CUDA)
  find_program(CMAKE_CUDA_COMPILER nvcc PATHS /usr/local/cuda/bin)
endif()
if(NOT SPARSEOPS_CUDA OR NOT CMAKE_CUDA_COMPILER)
  message(STATUS "Building without CUDA")
  return()
endif()
set(SPARSEOPS_HAVE_CUDA ON)

if(SPARSEOPS_CUDA_RELEASE)
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
elseif(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 80) # with its PTX, which the driver compiles for newer GPUs
endif()
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_STANDARD_REQUIRED ON)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
# The static runtime loads the driver on first use, so the binary also starts without one.
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)

# Without fused multiply-add a formula gives the same bits as on the CPU.
set(SPARSEOPS_NVCC_OPTIONS -fmad=false --expt-relaxed-constexpr -Werror=cross-execution-space-call)
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${SPARSEOPS_NVCC_OPTIONS}>")
