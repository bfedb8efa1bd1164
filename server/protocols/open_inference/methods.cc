#include "server/protocols/open_inference/methods.h"

#include "common/wire/codec.h"
#include "common/wire/on_stack.h"
#include "kernels/base/work_scope.h"
#include "server/protocols/open_inference/models.h"
#include "server/protocols/open_inference/regions.h"
#include "server/protocols/open_inference/statistics.h"
#include "server/protocols/open_inference/wire.h"

namespace sparseops::kserve {
namespace {

using Encoded = absl::StatusOr<grpc::ByteBuffer>;
using inference::ModelInferRequest;
using inference::ModelInferResponse;

struct State {
  State(std::function<bool()> ready, const KserveOptions& options)
      : ready(std::move(ready)),
        max_message_bytes(options.max_message_bytes),
        regions(options.allow_shared_memory) {}

  const std::function<bool()> ready;
  const int64_t max_message_bytes;
  Regions regions;
  Statistics statistics;
};

// What each handler is given.
struct Context {
  const Engine& engine;
  State& state;
};

Encoded Handle(Context context, const inference::ServerLiveRequest& /*request*/) {
  inference::ServerLiveResponse response;
  response.set_live(!context.engine.storage_stats().log_broken);
  return Encode(response);
}

Encoded Handle(Context context, const inference::ServerReadyRequest& /*request*/) {
  inference::ServerReadyResponse response;
  response.set_ready(context.state.ready());
  return Encode(response);
}

Encoded Handle(Context context, const inference::ServerMetadataRequest& /*request*/) {
  inference::ServerMetadataResponse response;
  response.set_name("sparseops");
  response.set_version(SPARSEOPS_VERSION);
  for (const char* extension : {"model_configuration", "parameters", "statistics"}) {
    response.add_extensions(extension);
  }
  if (context.state.regions.allowed()) response.add_extensions("system_shared_memory");
  return Encode(response);
}

Encoded Handle(Context context, const inference::ModelReadyRequest& request) {
  inference::ModelReadyResponse response;
  response.set_ready(Model::Find(context.engine, request.name(), request.version()).ok());
  return Encode(response);
}

Encoded Handle(Context context, const inference::ModelMetadataRequest& request) {
  ASSIGN_OR_RETURN(const Model model,
                   Model::Find(context.engine, request.name(), request.version()));
  return Encode(model.Metadata());
}

Encoded Handle(Context context, const inference::ModelConfigRequest& request) {
  ASSIGN_OR_RETURN(const Model model,
                   Model::Find(context.engine, request.name(), request.version()));
  inference::ModelConfigResponse response;
  *response.mutable_config() = model.Config();
  return Encode(response);
}

Encoded Handle(Context context, const inference::ModelStatisticsRequest& request) {
  const bool all = request.name().empty();
  if (all) RETURN_IF_ERROR(WorkScope::Check(WorkScope::kLong));
  inference::ModelStatisticsResponse response;
  for (const std::string& name : all ? Model::Names(context.engine) : std::vector{request.name()}) {
    const absl::StatusOr<Model> model = Model::Find(context.engine, name, request.version());
    if (!all) RETURN_IF_ERROR(model.status());
    if (!model.ok()) continue;
    *response.add_model_stats() = context.state.statistics.Report(name, model->version());
  }
  return Encode(response);
}

Encoded Handle(Context context, const inference::RepositoryIndexRequest& request) {
  if (!request.repository_name().empty()) {
    return absl::NotFoundError(Cat("there is no repository ", Quoted(request.repository_name()),
                                   "; leave the name empty"));
  }
  RETURN_IF_ERROR(WorkScope::Check(WorkScope::kLong));
  inference::RepositoryIndexResponse response;
  for (const std::string& name : Model::Names(context.engine)) {
    const absl::StatusOr<Model> found = Model::Find(context.engine, name, "");
    if (request.ready() && !found.ok()) continue;
    auto& model = *response.add_models();
    model.set_name(name);
    if (found.ok()) model.set_version(Cat(found->version()));
    model.set_state(found.ok() ? "READY" : "UNAVAILABLE");
    model.set_reason(std::string(found.status().message()));
  }
  return Encode(response);
}

Encoded Handle(Context context, const inference::SharedMemoryRegion& request) {
  RETURN_IF_ERROR(context.state.regions.Register(request));
  return Encode(inference::Empty());
}

Encoded Handle(Context context, const inference::SystemSharedMemoryUnregisterRequest& request) {
  RETURN_IF_ERROR(context.state.regions.Unregister(request.name()));
  return Encode(inference::Empty());
}

Encoded Handle(Context context, const inference::SystemSharedMemoryStatusRequest& request) {
  ASSIGN_OR_RETURN(const auto response, context.state.regions.Status(request.name()));
  return Encode(response);
}

// A method whose request has no tensors.
template <typename Request>
Encoded Plain(Context context, grpc::ByteBuffer& buffer) {
  Request request;
  RETURN_IF_ERROR(Decode(buffer, request).status());
  return Handle(context, request);
}

Encoded RegisterCuda(Context /*context*/, grpc::ByteBuffer& /*buffer*/) {
  return absl::UnimplementedError("CUDA shared memory is not supported; use system shared memory");
}

// perf_analyzer calls it whichever kind of memory it uses.
Encoded UnregisterCuda(Context /*context*/, grpc::ByteBuffer& /*buffer*/) {
  return Encode(inference::Empty());
}

// Tells Triton's clients that no more responses to this request follow.
void MarkFinal(ModelInferResponse& response) {
  (*response.mutable_parameters())["triton_final_response"].set_bool_param(true);
}

Encoded Infer(Context context, grpc::ByteBuffer& buffer, bool for_stream) {
  const Engine& engine = context.engine;
  Statistics::Call call;
  OnStack<ModelInferRequest> request;
  ASSIGN_OR_RETURN(const RawRanges raw, DecodeRequest(buffer, *request));
  const std::string& name = request->model_name();
  ASSIGN_OR_RETURN(const Model model, Model::Find(engine, name, request->model_version()));

  Encoded encoded = [&]() -> Encoded {
    RETURN_IF_ERROR(Within(name, model.CheckRequest(*request)));
    SharedTensors shared(context.state.regions, static_cast<int64_t>(buffer.Length()),
                         context.state.max_message_bytes);
    RETURN_IF_ERROR(Within(name, shared.OpenOutputs(*request)));
    const auto key_input = model.is_table() ? std::optional("keys") : std::nullopt;
    ASSIGN_OR_RETURN(auto inputs,
                     Within(name, DecodeInputs(buffer, *request, raw, shared, key_input)));
    buffer.Clear();
    call.decoded = Statistics::Clock::now();
    OnStack<ModelInferResponse> response;
    ASSIGN_OR_RETURN(const auto outputs, model.Run(engine, *request, std::move(inputs), *response));
    call.computed = Statistics::Clock::now();
    RETURN_IF_ERROR(Within(name, shared.Write(outputs)));
    response->set_model_name(name);
    response->set_id(request->id());
    if (for_stream) MarkFinal(*response);
    return EncodeResponse(*response, outputs, shared, for_stream);
  }();
  if (WorkScope::WillRestart()) return encoded;
  context.state.statistics.Record(name, call, encoded.ok(), [&](const std::string& other) {
    return Model::Find(engine, other, "").ok();
  });
  return encoded;
}

Encoded InferOnce(Context context, grpc::ByteBuffer& buffer) {
  return Infer(context, buffer, /*for_stream=*/false);
}

Encoded InferInStream(Context context, grpc::ByteBuffer& buffer) {
  return Infer(context, buffer, /*for_stream=*/true);
}

grpc::ByteBuffer StreamError(const grpc::ByteBuffer& request, const absl::Status& status) {
  inference::ModelStreamInferResponse response;
  response.set_error_message(Cat(absl::StatusCodeToString(status.code()), ": ", status.message()));
  response.mutable_infer_response()->set_id(FindRequestId(request));
  MarkFinal(*response.mutable_infer_response());
  return Encode(response);
}

}  // namespace
}  // namespace sparseops::kserve

namespace sparseops {

std::vector<Method> KserveMethods(std::function<bool()> ready, const KserveOptions& options) {
  using enum Access;
  using kserve::Plain;
  const auto state = std::make_shared<kserve::State>(std::move(ready), options);
  const auto with = [&state](kserve::Encoded (*handle)(kserve::Context, grpc::ByteBuffer&)) {
    return [state, handle](Engine& engine, grpc::ByteBuffer& request) {
      return handle({engine, *state}, request);
    };
  };
#define PATH(method) "/inference.GRPCInferenceService/" method
  return {
      {PATH("ServerLive"), "kserve_live", kAnyone, with(Plain<inference::ServerLiveRequest>)},
      {PATH("ServerReady"), "kserve_ready", kAnyone, with(Plain<inference::ServerReadyRequest>)},
      {PATH("ServerMetadata"), "kserve_server_metadata", kRead,
       with(Plain<inference::ServerMetadataRequest>)},
      {PATH("ModelReady"), "kserve_model_ready", kRead, with(Plain<inference::ModelReadyRequest>)},
      {PATH("ModelMetadata"), "kserve_model_metadata", kRead,
       with(Plain<inference::ModelMetadataRequest>)},
      {PATH("ModelConfig"), "kserve_model_config", kRead,
       with(Plain<inference::ModelConfigRequest>)},
      {PATH("ModelStatistics"), "kserve_statistics", kRead,
       with(Plain<inference::ModelStatisticsRequest>)},
      {PATH("RepositoryIndex"), "kserve_index", kRead,
       with(Plain<inference::RepositoryIndexRequest>)},
      {PATH("ModelInfer"), "kserve_infer", kRead, with(kserve::InferOnce)},
      {PATH("ModelStreamInfer"), "kserve_stream_infer", kRead, with(kserve::InferInStream),
       kserve::StreamError},
      // Whoever may register can read and overwrite every object that the server's user can.
      {PATH("SystemSharedMemoryRegister"), "kserve_shm_register", kAdmin,
       with(Plain<inference::SharedMemoryRegion>)},
      {PATH("SystemSharedMemoryUnregister"), "kserve_shm_unregister", kAdmin,
       with(Plain<inference::SystemSharedMemoryUnregisterRequest>)},
      {PATH("SystemSharedMemoryStatus"), "kserve_shm_status", kAdmin,
       with(Plain<inference::SystemSharedMemoryStatusRequest>)},
      {PATH("CudaSharedMemoryRegister"), "kserve_cuda_register", kRead, with(kserve::RegisterCuda)},
      {PATH("CudaSharedMemoryUnregister"), "kserve_cuda_unregister", kRead,
       with(kserve::UnregisterCuda)},
  };
#undef PATH
}

}  // namespace sparseops
