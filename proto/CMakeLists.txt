# Compiles .proto files of this folder into `target`. No gRPC service classes are needed, since
# the client and the server both work on raw buffers.
function(sparseops_add_protos target)
  set(generated ${PROJECT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${generated})
  file(GLOB_RECURSE all_protos ${CMAKE_CURRENT_SOURCE_DIR}/*.proto)
  foreach(proto ${ARGN})
    string(REPLACE ".proto" "" stem ${generated}/${proto})
    set(outputs ${stem}.pb.cc ${stem}.pb.h)
    add_custom_command(OUTPUT ${outputs}
      COMMAND protobuf::protoc -I${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${generated} ${proto}
      DEPENDS ${all_protos})
    target_sources(${target} PRIVATE ${outputs})
  endforeach()
  target_include_directories(${target} SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)
endfunction()

sparseops_library(sparseops_proto LINK protobuf::libprotobuf)
sparseops_add_protos(sparseops_proto sparseops/v1/tensor.proto sparseops/v1/table.proto
  sparseops/v1/service.proto)

sparseops_library(sparseops_health_proto LINK protobuf::libprotobuf)
sparseops_add_protos(sparseops_health_proto grpc/health/v1/health.proto
  grpc/reflection/v1alpha/reflection.proto)

add_subdirectory(inference)
