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
find_package(PkgConfig REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

# Defines PkgConfig::`name` for a library of which Debian has only a usable pkg-config `module`, and
# conda-forge only a CMake `package`.
function(sparseops_find_either name module package)
  pkg_check_modules(${name} IMPORTED_TARGET ${module})
  if(NOT ${name}_FOUND)
    find_package(${package} CONFIG REQUIRED)
    add_library(PkgConfig::${name} ALIAS ${package}::${package})
  endif()
endfunction()
sparseops_find_either(toml tomlplusplus tomlplusplus)
sparseops_find_either(http cpp-httplib httplib)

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
