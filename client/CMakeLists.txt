add_subdirectory(cpp)
if(SPARSEOPS_PYTHON)
  add_subdirectory(python)
endif()
