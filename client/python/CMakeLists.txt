# Assembles the importable package in python/sparseops of the build folder.
set(package ${PROJECT_BINARY_DIR}/python/sparseops)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# A shared libgrpc would share its unique symbols with grpcio's and TensorFlow's own copies, and
# crash. So gRPC is linked statically and hidden.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)

file(GLOB native CONFIGURE_DEPENDS native/*.cc)
nanobind_add_module(sparseops_python NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN sparseops ${native})
target_link_libraries(sparseops_python PRIVATE sparseops_client_base sparseops_static_grpc)
target_link_options(sparseops_python PRIVATE LINKER:--version-script=${exports})
set_target_properties(sparseops_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package} LINK_DEPENDS ${exports})

set(patterns *.py *.pyi py.typed)
list(TRANSFORM patterns PREPEND ${package}/ OUTPUT_VARIABLE linked)
list(TRANSFORM patterns PREPEND sparseops/)
file(GLOB_RECURSE old_links ${linked})
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/sparseops ${patterns})
if(old_links)
  file(REMOVE ${old_links})
endif()
foreach(source ${sources})
  cmake_path(GET source PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/sparseops/${source} ${package}/${source} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/sparseops-server ${package}/sparseops-server
  SYMBOLIC)
