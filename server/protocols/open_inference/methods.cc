#include "server/protocols/open_inference/methods.h"

#include "common/wire/on_stack.h"
#include "kernels/base/work_scope.h"
#include "server/protocols/open_inference/models.h"
#include "server/protocols/open_inference/regions.h"
#include "server/protocols/open_inference/statistics.h"
#include "server/protocols/open_inference/wire.h"

namespace sparseops::kserve {
namespace {

using inference::ModelInferRequest;
using inference::ModelInferResponse;

// What all of the protocol's methods share. Thread-safe.
struct Service {
  Service(const api::TableService& tables, const KserveOptions& options)
      : tables(tables), options(options), regions(options.allow_shared_memory) {}

  const api::TableService& tables;
  const KserveOptions options;
  Regions regions;
  Statistics statistics;
};

// What each handler is given besides its request.
struct Context {
  Service& service;
  const CallContext& call;
};

absl::StatusOr<Message> Handle(Context context, const inference::ServerLiveRequest& /*request*/) {
  inference::ServerLiveResponse response;
  response.set_live(context.service.options.live());
  return Message(response);
}

absl::StatusOr<Message> Handle(Context context, const inference::ServerReadyRequest& /*request*/) {
  inference::ServerReadyResponse response;
  response.set_ready(context.service.options.ready());
  return Message(response);
}

absl::StatusOr<Message> Handle(Context context,
                               const inference::ServerMetadataRequest& /*request*/) {
  inference::ServerMetadataResponse response;
  response.set_name("sparseops");
  response.set_version(SPARSEOPS_VERSION);
  for (const char* extension : {"model_configuration", "parameters", "statistics"}) {
    response.add_extensions(extension);
  }
  if (context.service.options.allow_shared_memory) response.add_extensions("system_shared_memory");
  return Message(response);
}

absl::StatusOr<Message> Handle(Context context, const inference::ModelReadyRequest& request) {
  inference::ModelReadyResponse response;
  response.set_ready(Model::Find(context.service.tables, request.name(), request.version()).ok());
  return Message(response);
}

absl::StatusOr<Message> Handle(Context context, const inference::ModelMetadataRequest& request) {
  ASSIGN_OR_RETURN(const Model model,
                   Model::Find(context.service.tables, request.name(), request.version()));
  return Message(model.Metadata());
}

absl::StatusOr<Message> Handle(Context context, const inference::ModelConfigRequest& request) {
  ASSIGN_OR_RETURN(const Model model,
                   Model::Find(context.service.tables, request.name(), request.version()));
  inference::ModelConfigResponse response;
  *response.mutable_config() = model.Config();
  return Message(response);
}

absl::StatusOr<Message> Handle(Context context, const inference::ModelStatisticsRequest& request) {
  const bool all = request.name().empty();
  if (all) RETURN_IF_ERROR(WorkScope::Check(WorkScope::kLong));
  inference::ModelStatisticsResponse response;
  ASSIGN_OR_RETURN(const std::vector<std::string> names,
                   all ? Model::Names(context.service.tables) : std::vector{request.name()});
  for (const std::string& name : names) {
    const absl::StatusOr<Model> model =
        Model::Find(context.service.tables, name, request.version());
    if (!all) RETURN_IF_ERROR(model.status());
    if (!model.ok()) continue;
    *response.add_model_stats() = context.service.statistics.Report(name, model->version());
  }
  return Message(response);
}

absl::StatusOr<Message> Handle(Context context, const inference::RepositoryIndexRequest& request) {
  if (!request.repository_name().empty()) {
    return absl::NotFoundError(Cat("there is no repository ", Quoted(request.repository_name()),
                                   "; leave the name empty"));
  }
  RETURN_IF_ERROR(WorkScope::Check(WorkScope::kLong));
  inference::RepositoryIndexResponse response;
  ASSIGN_OR_RETURN(const std::vector<std::string> names, Model::Names(context.service.tables));
  for (const std::string& name : names) {
    const absl::StatusOr<Model> found = Model::Find(context.service.tables, name, "");
    if (request.ready() && !found.ok()) continue;
    auto& model = *response.add_models();
    model.set_name(name);
    if (found.ok()) model.set_version(Cat(found->version()));
    model.set_state(found.ok() ? "READY" : "UNAVAILABLE");
    model.set_reason(std::string(found.status().message()));
  }
  return Message(response);
}

absl::StatusOr<Message> Handle(Context context, const inference::SharedMemoryRegion& request) {
  RETURN_IF_ERROR(context.service.regions.Register(context.call, request));
  return Message(inference::Empty());
}

absl::StatusOr<Message> Handle(Context context,
                               const inference::SystemSharedMemoryUnregisterRequest& request) {
  RETURN_IF_ERROR(context.service.regions.Unregister(context.call, request.name()));
  return Message(inference::Empty());
}

absl::StatusOr<Message> Handle(Context context,
                               const inference::SystemSharedMemoryStatusRequest& request) {
  ASSIGN_OR_RETURN(const auto response,
                   context.service.regions.Status(context.call, request.name()));
  return Message(response);
}

// The handler of a method whose request has no tensors.
template <typename Request>
absl::StatusOr<Message> Parsed(Context context, Message& message) {
  Request request;
  RETURN_IF_ERROR(Decode(message, request).status());
  return Handle(context, request);
}

absl::StatusOr<Message> RegisterCuda(Context /*context*/, Message& /*request*/) {
  return absl::UnimplementedError("CUDA shared memory is not supported; use system shared memory");
}

// This succeeds, because Triton's perf_analyzer calls it whichever kind of memory it uses.
absl::StatusOr<Message> UnregisterCuda(Context /*context*/, Message& /*request*/) {
  return Message(inference::Empty());
}

// Tells Triton's clients that no more responses to this request follow.
void MarkFinal(ModelInferResponse& response) {
  (*response.mutable_parameters())["triton_final_response"].set_bool_param(true);
}

template <bool kInStream>
absl::StatusOr<Message> Infer(Context context, Message& message) {
  const grpc::ByteBuffer& buffer = message.encoded;
  const api::TableService& tables = context.service.tables;
  Statistics::Times times;
  OnStack<ModelInferRequest> request;
  ASSIGN_OR_RETURN(const FieldRanges raw, DecodeRequest(buffer, *request));
  const std::string& name = request->model_name();
  ASSIGN_OR_RETURN(const Model model, Model::Find(tables, name, request->model_version()));

  absl::StatusOr<Message> reply = [&]() -> absl::StatusOr<Message> {
    RETURN_IF_ERROR(Within(name, model.CheckRequest(*request)));
    SharedTensors shared(context.service.regions, context.call, message.size(),
                         context.service.options.max_message_bytes);
    RETURN_IF_ERROR(Within(name, shared.OpenOutputs(*request)));
    const auto key_input = model.is_table() ? std::optional("keys") : std::nullopt;
    ASSIGN_OR_RETURN(auto inputs,
                     Within(name, DecodeInputs(buffer, *request, raw, shared, key_input)));
    message = {};
    times.decoded = Statistics::Clock::now();
    OnStack<ModelInferResponse> response;
    ASSIGN_OR_RETURN(const auto outputs, model.Run(tables, *request, std::move(inputs), *response));
    times.computed = Statistics::Clock::now();
    RETURN_IF_ERROR(Within(name, shared.Write(outputs)));
    response->set_model_name(name);
    response->set_id(request->id());
    if (kInStream) MarkFinal(*response);
    return EncodeResponse(*response, outputs, shared, kInStream);
  }();
  if (WorkScope::WillRestart()) return reply;
  context.service.statistics.Count(name, times, reply.ok(), [&](const std::string& other) {
    return Model::Find(tables, other, "").ok();
  });
  return reply;
}

grpc::ByteBuffer StreamError(const Message& request, const absl::Status& status) {
  inference::ModelStreamInferResponse response;
  response.set_error_message(Cat(absl::StatusCodeToString(status.code()), ": ", status.message()));
  response.mutable_infer_response()->set_id(FindRequestId(request.encoded));
  MarkFinal(*response.mutable_infer_response());
  return Encode(response);
}

}  // namespace
}  // namespace sparseops::kserve

namespace sparseops {

void AddKserveMethods(const api::TableService& tables, const KserveOptions& options,
                      MethodList& list) {
  using enum Access;
  using kserve::Parsed;
  const auto service = std::make_shared<kserve::Service>(tables, options);
  const auto add = [&](const char* path, const char* name, Access access, auto* handle) {
    const auto bound = [service, handle](const CallContext& call, Message& request) {
      return handle({*service, call}, request);
    };
    list.methods.push_back({path, name, access, bound});
  };
#define PATH(method) "/inference.GRPCInferenceService/" method
  add(PATH("ServerLive"), "kserve_live", kAnyone, Parsed<inference::ServerLiveRequest>);
  add(PATH("ServerReady"), "kserve_ready", kAnyone, Parsed<inference::ServerReadyRequest>);
  add(PATH("ServerMetadata"), "kserve_server_metadata", kRead,
      Parsed<inference::ServerMetadataRequest>);
  add(PATH("ModelReady"), "kserve_model_ready", kRead, Parsed<inference::ModelReadyRequest>);
  add(PATH("ModelMetadata"), "kserve_model_metadata", kRead,
      Parsed<inference::ModelMetadataRequest>);
  add(PATH("ModelConfig"), "kserve_model_config", kRead, Parsed<inference::ModelConfigRequest>);
  add(PATH("ModelStatistics"), "kserve_statistics", kRead,
      Parsed<inference::ModelStatisticsRequest>);
  add(PATH("RepositoryIndex"), "kserve_index", kRead, Parsed<inference::RepositoryIndexRequest>);
  add(PATH("ModelInfer"), "kserve_infer", kRead, kserve::Infer</*kInStream=*/false>);
  add(PATH("ModelStreamInfer"), "kserve_stream_infer", kRead, kserve::Infer</*kInStream=*/true>);
  list.methods.back().error_reply = kserve::StreamError;
  // These need kAdmin, since whoever may register a region can read and overwrite every object that
  // the server's user can.
  add(PATH("SystemSharedMemoryRegister"), "kserve_shm_register", kAdmin,
      Parsed<inference::SharedMemoryRegion>);
  add(PATH("SystemSharedMemoryUnregister"), "kserve_shm_unregister", kAdmin,
      Parsed<inference::SystemSharedMemoryUnregisterRequest>);
  add(PATH("SystemSharedMemoryStatus"), "kserve_shm_status", kAdmin,
      Parsed<inference::SystemSharedMemoryStatusRequest>);
  add(PATH("CudaSharedMemoryRegister"), "kserve_cuda_register", kRead, kserve::RegisterCuda);
  add(PATH("CudaSharedMemoryUnregister"), "kserve_cuda_unregister", kRead, kserve::UnregisterCuda);
#undef PATH
}

}  // namespace sparseops
