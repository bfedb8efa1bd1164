# A family of kernels is NAME.cu for the device, NAME.cc for the host and NAME.h between them.
set(families
  bag_backward
  copy
  map
  pool
  quantize
  reduce
  splice
  step
  top_k
)

set(host_sources device.cc rows.cc runtime/arena.cc runtime/context.cc runtime/workspace.cc
  runtime/staging.cc)
foreach(family IN LISTS families)
  list(APPEND host_sources ${family}.cc)
  list(APPEND device_sources ${family}.cu)
endforeach()
list(TRANSFORM host_sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
list(TRANSFORM device_sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)

if(SPARSEOPS_HAVE_CUDA)
  sparseops_library(sparseops_cuda
    SOURCES ${host_sources} ${device_sources} LINK sparseops_backend CUDA::cudart_static)
else()
  sparseops_library(sparseops_cuda SOURCES absent.cc LINK sparseops_backend)
endif()

# The tests compile the same files again, for the emulator.
set_target_properties(sparseops_cuda PROPERTIES
  HOST_SOURCES "${host_sources}" DEVICE_SOURCES "${device_sources}")
