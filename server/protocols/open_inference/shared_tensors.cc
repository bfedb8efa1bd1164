#include "server/protocols/open_inference/shared_tensors.h"

#include <optional>

#include "kernels/base/work_scope.h"

namespace sparseops::kserve {
namespace {

using Parameters = google::protobuf::Map<std::string, inference::InferParameter>;

constexpr char kRegion[] = "shared_memory_region";
constexpr char kOffset[] = "shared_memory_offset";
constexpr char kByteSize[] = "shared_memory_byte_size";

bool NamesRegion(const Parameters& parameters) {
  return !parameters.empty() && parameters.contains(kRegion);
}

absl::StatusOr<int64_t> ReadSize(const Parameters& parameters, const char* name,
                                 std::optional<int64_t> default_size) {
  const auto found = parameters.find(name);
  if (found == parameters.end()) {
    if (default_size) return *default_size;
    return Invalid("it has a ", kRegion, " but no ", name);
  }
  if (!found->second.has_int64_param()) return Invalid(name, " must be an int64_param");
  const int64_t size = found->second.int64_param();
  if (size < 0) return Invalid(name, " = ", size, " is negative");
  return size;
}

absl::StatusOr<Window> OpenWindow(const Regions& regions, const CallContext& call,
                                  const Parameters& parameters) {
  const inference::InferParameter& region = parameters.at(kRegion);
  if (!region.has_string_param()) return Invalid(kRegion, " must be a string_param");
  ASSIGN_OR_RETURN(const int64_t offset, ReadSize(parameters, kOffset, 0));
  ASSIGN_OR_RETURN(const int64_t bytes, ReadSize(parameters, kByteSize, std::nullopt));
  return regions.Open(call, region.string_param(), offset, bytes);
}

absl::Status InOutput(std::string_view name, const absl::Status& status) {
  return status.ok() ? status : Within(Cat("output ", Quoted(name)), status);
}

}  // namespace

bool SharedTensors::IsShared(const WireInput& input) { return NamesRegion(input.parameters()); }

absl::StatusOr<Tensor> SharedTensors::Read(const WireInput& input, bool holds_keys) {
  ASSIGN_OR_RETURN(const Window window, OpenWindow(regions_, call_, input.parameters()));
  if (input.contents().ByteSizeLong() > 0) return Invalid("it has both contents and a ", kRegion);
  if (window.bytes() > max_request_bytes_ - request_bytes_) {
    return absl::ResourceExhaustedError(
        Cat("its ", window.bytes(), " bytes and the request's other ", request_bytes_,
            " are over the limit of ", max_request_bytes_, " (--max-message-size)"));
  }
  RETURN_IF_ERROR(WorkScope::Check(window.bytes()));
  request_bytes_ += window.bytes();
  const RawContents contents = {window.bytes(), [&window](void* out) { return window.Read(out); }};
  return ReadInput(input, &contents, holds_keys);
}

absl::Status SharedTensors::OpenOutputs(const inference::ModelInferRequest& request) {
  for (const auto& output : request.outputs()) {
    if (!NamesRegion(output.parameters())) continue;
    absl::StatusOr<Window> window = OpenWindow(regions_, call_, output.parameters());
    if (!window.ok()) return InOutput(output.name(), window.status());
    outputs_.emplace_back(output.name(), *std::move(window));
  }
  return absl::OkStatus();
}

const Window* SharedTensors::FindOutput(std::string_view name) const {
  for (const auto& [output, window] : outputs_) {
    if (output == name) return &window;
  }
  return nullptr;
}

absl::Status SharedTensors::Write(std::span<const NamedTensor> outputs) const {
  int64_t bytes = 0;
  for (const auto& [name, tensor] : outputs) {
    const Window* window = FindOutput(name);
    if (window == nullptr) continue;
    if (tensor.bytes() > window->bytes()) {
      return InOutput(name, Invalid("it has ", tensor.bytes(), " bytes, but ", kByteSize, " is ",
                                    window->bytes()));
    }
    bytes += tensor.bytes();
  }
  // An output may overwrite an input, so the call cannot run again from here on.
  if (bytes > 0) RETURN_IF_ERROR(WorkScope::BeginEffects(bytes));
  for (const auto& [name, tensor] : outputs) {
    if (const Window* window = FindOutput(name)) {
      RETURN_IF_ERROR(InOutput(name, window->Write(tensor.data(), tensor.bytes())));
    }
  }
  return absl::OkStatus();
}

}  // namespace sparseops::kserve
