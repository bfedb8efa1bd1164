find_package(Threads REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED) # which finds the Protobuf that it was built with
find_package(hwy CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(mimalloc CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

# Debian's CMake package of toml++ lacks its targets, and conda-forge has no pkg-config file.
pkg_check_modules(toml IMPORTED_TARGET tomlplusplus)
if(NOT toml_FOUND)
  find_package(tomlplusplus CONFIG REQUIRED)
  add_library(PkgConfig::toml ALIAS tomlplusplus::tomlplusplus)
endif()

# gRPC from its static archives, where it comes with them. Abseil and Protobuf stay shared.
add_library(sparseops_static_grpc INTERFACE)
get_target_property(grpc_library gRPC::grpc++ LOCATION)
cmake_path(REPLACE_FILENAME grpc_library libgrpc++.a OUTPUT_VARIABLE grpc_archive)
if(grpc_library STREQUAL grpc_archive OR NOT EXISTS ${grpc_archive})
  target_link_libraries(sparseops_static_grpc INTERFACE gRPC::grpc++)
else()
  pkg_check_modules(GRPC_PC REQUIRED QUIET grpc++)
  list(TRANSFORM GRPC_PC_STATIC_LIBRARIES REPLACE "^(grpc\\+\\+|grpc|gpr|upb|address_sorting)$"
    "-l:lib\\1.a" OUTPUT_VARIABLE static_grpc)
  target_link_libraries(sparseops_static_grpc INTERFACE ${static_grpc} protobuf::libprotobuf)
  target_link_directories(sparseops_static_grpc INTERFACE ${GRPC_PC_STATIC_LIBRARY_DIRS})
endif()
