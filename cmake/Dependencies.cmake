find_package(Threads REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(Protobuf REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(mimalloc CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(toml REQUIRED IMPORTED_TARGET tomlplusplus)

# gRPC from its static archives. Abseil and Protobuf stay shared.
pkg_check_modules(GRPC_PC REQUIRED QUIET grpc++)
list(TRANSFORM GRPC_PC_STATIC_LIBRARIES REPLACE "^(grpc\\+\\+|grpc|gpr|upb|address_sorting)$"
  "-l:lib\\1.a" OUTPUT_VARIABLE static_grpc)
add_library(sparseops_static_grpc INTERFACE)
target_link_libraries(sparseops_static_grpc INTERFACE
  -l:libgrpc++_reflection.a ${static_grpc} protobuf::libprotobuf)
target_link_directories(sparseops_static_grpc INTERFACE ${GRPC_PC_STATIC_LIBRARY_DIRS})
