# Compiles .proto files of this folder into `target`. With GRPC, their service classes too.
function(sparseops_add_protos target)
  cmake_parse_arguments(ARG "GRPC" "" "" ${ARGN})
  set(generated ${PROJECT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${generated})
  file(GLOB_RECURSE all_protos ${CMAKE_CURRENT_SOURCE_DIR}/*.proto)
  foreach(proto ${ARG_UNPARSED_ARGUMENTS})
    string(REPLACE ".proto" "" stem ${generated}/${proto})
    set(outputs ${stem}.pb.cc ${stem}.pb.h)
    set(flags --cpp_out=${generated})
    if(ARG_GRPC)
      list(APPEND outputs ${stem}.grpc.pb.cc ${stem}.grpc.pb.h)
      list(APPEND flags --grpc_out=${generated}
        --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
    endif()
    add_custom_command(OUTPUT ${outputs}
      COMMAND protobuf::protoc -I${CMAKE_CURRENT_SOURCE_DIR} ${flags} ${proto}
      DEPENDS ${all_protos})
    target_sources(${target} PRIVATE ${outputs})
  endforeach()
  target_include_directories(${target} SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)
endfunction()

sparseops_library(sparseops_proto LINK protobuf::libprotobuf)
sparseops_add_protos(sparseops_proto sparseops/v1/tensor.proto sparseops/v1/table.proto
  sparseops/v1/service.proto)

sparseops_library(sparseops_health_proto LINK sparseops_static_grpc)
sparseops_add_protos(sparseops_health_proto GRPC grpc/health/v1/health.proto
  grpc/reflection/v1alpha/reflection.proto)

add_subdirectory(inference)
