# Assembles the importable package in python/sparseops of the build folder.
set(package ${PROJECT_BINARY_DIR}/python/sparseops)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# A shared libgrpc would share its unique symbols with grpcio's and TensorFlow's own copies, and
# crash. So gRPC is linked statically and hidden.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)

nanobind_add_module(sparseops_python NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN sparseops
  native/arguments.cc native/module.cc native/programs.cc native/results.cc native/transfers.cc
  native/wait.cc)
target_link_libraries(sparseops_python PRIVATE
  sparseops_client_base sparseops_proto sparseops_static_grpc)
target_link_options(sparseops_python PRIVATE LINKER:--version-script=${exports})
set_target_properties(sparseops_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package} LINK_DEPENDS ${exports})

file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS sparseops/*.py sparseops/*.pyi sparseops/py.typed)
foreach(source ${sources})
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/sparseops-server ${package}/sparseops-server
  SYMBOLIC)
