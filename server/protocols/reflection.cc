#include "server/protocols/reflection.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>

#include "grpc/reflection/v1alpha/reflection.pb.h"

namespace sparseops {
namespace {

using google::protobuf::FileDescriptor;
using Request = grpc::reflection::v1alpha::ServerReflectionRequest;
using Response = grpc::reflection::v1alpha::ServerReflectionResponse;

// Parses a request into the response's `original_request`. It must be small, since ErrorReply
// parses it again while no memory is metered.
absl::Status ReadRequest(const Message& request, Response& response) {
  constexpr int64_t kMaxBytes = 64 << 10;
  if (request.size() > kMaxBytes) {
    return Invalid("the request has ", request.size(), " bytes; the limit is ", kMaxBytes);
  }
  return Decode(request, *response.mutable_original_request()).status();
}

// Adds the file to the response, and then all that it imports.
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

grpc::ByteBuffer ErrorReply(const Message& request, const absl::Status& status) {
  Response response;
  if (!ReadRequest(request, response).ok()) response.Clear();
  response.mutable_error_response()->set_error_code(status.raw_code());
  response.mutable_error_response()->set_error_message(Cat(status.message()));
  return Encode(response);
}

}  // namespace

void AddReflectionMethods(std::set<std::string> services, MethodList& list) {
  services.insert("grpc.reflection.v1alpha.ServerReflection");
  const auto handle = [services = std::move(services)](
                          const CallContext&, Message& request) -> absl::StatusOr<Message> {
    Response response;
    RETURN_IF_ERROR(ReadRequest(request, response));
    RETURN_IF_ERROR(Answer(response.original_request(), services, response));
    return Message(response);
  };
  for (const char* path : {"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
                           "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"}) {
    list.methods.push_back({path, "reflection", Access::kRead, handle, ErrorReply});
  }
}

}  // namespace sparseops
