#include "server/protocols/reflection.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>

#include "common/wire/codec.h"
#include "grpc/reflection/v1alpha/reflection.pb.h"

namespace sparseops {
namespace {

using google::protobuf::FileDescriptor;
using Request = grpc::reflection::v1alpha::ServerReflectionRequest;
using Response = grpc::reflection::v1alpha::ServerReflectionResponse;

// It must be small, since an error's reply parses it again, where no memory is metered.
absl::Status ReadRequest(const grpc::ByteBuffer& buffer, Response& response) {
  constexpr size_t kMaxBytes = 64 << 10;
  if (buffer.Length() > kMaxBytes) {
    return Invalid("the request has ", buffer.Length(), " bytes; the limit is ", kMaxBytes);
  }
  return Decode(buffer, *response.mutable_original_request()).status();
}

// The file, and then all that it imports.
void AddFile(const FileDescriptor& file, std::set<const FileDescriptor*>& added,
             Response& response) {
  if (!added.insert(&file).second) return;
  google::protobuf::FileDescriptorProto proto;
  file.CopyTo(&proto);
  response.mutable_file_descriptor_response()->add_file_descriptor_proto(proto.SerializeAsString());
  for (int i = 0; i < file.dependency_count(); ++i) AddFile(*file.dependency(i), added, response);
}

absl::Status Describe(const FileDescriptor* file, const std::string& name, Response& response) {
  if (file == nullptr) return absl::NotFoundError(Cat(Quoted(name), " is not known"));
  std::set<const FileDescriptor*> added;
  AddFile(*file, added, response);
  return absl::OkStatus();
}

absl::Status Answer(const Request& request, const std::set<std::string>& services,
                    Response& response) {
  const auto& pool = *google::protobuf::DescriptorPool::generated_pool();
  switch (request.message_request_case()) {
    case Request::kListServices:
      for (const std::string& service : services) {
        response.mutable_list_services_response()->add_service()->set_name(service);
      }
      return absl::OkStatus();
    case Request::kFileByFilename: {
      const std::string& name = request.file_by_filename();
      return Describe(pool.FindFileByName(name), name, response);
    }
    case Request::kFileContainingSymbol: {
      const std::string& name = request.file_containing_symbol();
      return Describe(pool.FindFileContainingSymbol(name), name, response);
    }
    case Request::kAllExtensionNumbersOfType:
      response.mutable_all_extension_numbers_response()->set_base_type_name(
          request.all_extension_numbers_of_type());
      return absl::OkStatus();
    case Request::kFileContainingExtension:
      return absl::NotFoundError("there are no extensions");
    case Request::MESSAGE_REQUEST_NOT_SET:
      break;
  }
  return Invalid("the request asks for nothing");
}

grpc::ByteBuffer ErrorReply(const grpc::ByteBuffer& request, const absl::Status& status) {
  Response response;
  if (!ReadRequest(request, response).ok()) response.Clear();
  response.mutable_error_response()->set_error_code(status.raw_code());
  response.mutable_error_response()->set_error_message(Cat(status.message()));
  return Encode(response);
}

}  // namespace

std::vector<Method> ReflectionMethods(std::set<std::string> services) {
  services.insert("grpc.reflection.v1alpha.ServerReflection");
  const auto handle = [services = std::move(services)](
                          Engine&, grpc::ByteBuffer& buffer) -> absl::StatusOr<grpc::ByteBuffer> {
    Response response;
    RETURN_IF_ERROR(ReadRequest(buffer, response));
    RETURN_IF_ERROR(Answer(response.original_request(), services, response));
    return Encode(response);
  };
  return {{"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", "reflection",
           Access::kRead, handle, ErrorReply},
          {"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", "reflection", Access::kRead,
           handle, ErrorReply}};
}

}  // namespace sparseops
