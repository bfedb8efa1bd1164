// Fuzzes the methods of both protocols. A part is a byte that names a method, and then a message.
#include <google/protobuf/text_format.h>

#include "absl/strings/str_replace.h"
#include "common/wire/codec.h"
#include "kernels/base/memory_meter.h"
#include "server/protocols/open_inference/methods.h"
#include "tests/fuzz/message_mutator.h"
#include "tests/fuzz/request_seeds.h"
#include "tests/support/tensors.h"

namespace sparseops::fuzz {
namespace {

namespace protobuf = google::protobuf;

// In the first byte of an input, it makes the engine kShard.
constexpr int kOnShard = 0x80;

MessageMutator mutator;

struct Route {
  const protobuf::MethodDescriptor* descriptor;
  const Method* unary;
  const StreamMethod* stream;
};

const std::vector<Route>& Routes() {
  static const std::vector<Method> kserve = KserveMethods([] { return true; });
  static const std::vector<Route> routes = [] {
    const auto find = [](const char* path) {
      return protobuf::DescriptorPool::generated_pool()->FindMethodByName(
          absl::StrReplaceAll(path + 1, {{"/", "."}}));
    };
    std::vector<Route> routes;
    for (const auto methods : {NativeMethods(), std::span(kserve)}) {
      for (const Method& method : methods) routes.push_back({find(method.path), &method});
    }
    for (const StreamMethod& method : NativeStreamMethods()) {
      routes.push_back({find(method.path), nullptr, &method});
    }
    return routes;
  }();
  return routes;
}

const Route& RouteOf(const std::string& part) {
  return Routes()[(part[0] & (kOnShard - 1)) % Routes().size()];
}

std::unique_ptr<Message> New(const protobuf::Descriptor* type) {
  return std::unique_ptr<Message>(
      protobuf::MessageFactory::generated_factory()->GetPrototype(type)->New());
}

// In two slices, as a message may come off the network.
grpc::ByteBuffer MessageOf(const std::string& part) {
  const size_t half = (part.size() - 1) / 2;
  const grpc::Slice slices[] = {part.substr(1, half), part.substr(1 + half)};
  return {slices, std::size(slices)};
}

std::string Flattened(const grpc::ByteBuffer& buffer) {
  grpc::Slice slice;
  std::ignore = buffer.DumpToSingleSlice(&slice);
  return {slice.begin(), slice.end()};
}

void CheckReply(const Route& route, const grpc::ByteBuffer& reply) {
  if (New(route.descriptor->output_type())->ParseFromString(Flattened(reply))) return;
  Require(absl::InternalError(Cat("no client can parse this reply of ", route.descriptor->name())));
}

// The parts from one on, for as long as they name its method.
class Messages final : public ByteStream {
 public:
  explicit Messages(std::span<const std::string>& left) : left_(left), route_(RouteOf(left[0])) {}

  bool Read(grpc::ByteBuffer& message) override {
    if (left_.empty() || &RouteOf(left_[0]) != &route_) return false;
    message = MessageOf(left_[0]);
    left_ = left_.subspan(1);
    return true;
  }
  bool Write(const grpc::ByteBuffer& message) override {
    CheckReply(route_, message);
    return true;
  }
  bool IsOver() const override { return false; }

 private:
  std::span<const std::string>& left_;
  const Route& route_;
};

// Stands in for the server's admission control.
class SmallAccount final : public MemoryMeter::Account {
  absl::Status Ask(int64_t bytes) override {
    return bytes <= 2 << 20 ? absl::OkStatus() : absl::ResourceExhaustedError("the fuzzer's limit");
  }
  void Take(int64_t /*bytes*/) override {}
  void Close(int64_t /*bytes*/) override {}
};

// Takes its messages off the front.
absl::Status Call(Engine& engine, std::span<const std::string>& left) {
  const Route& route = RouteOf(left[0]);
  Messages messages(left);
  if (route.stream != nullptr) return route.stream->handle(engine, messages);
  grpc::ByteBuffer request;
  messages.Read(request);
  const grpc::ByteBuffer copy = request;
  const absl::StatusOr<grpc::ByteBuffer> reply = Refusable([&] {
    SmallAccount account;
    const MemoryMeter meter(account);
    return route.unary->handle(engine, request);
  });
  if (reply.ok()) {
    messages.Write(*reply);
  } else if (route.unary->error_reply != nullptr) {
    messages.Write(route.unary->error_reply(copy, reply.status()));
  }
  return reply.status();
}

std::string ToPart(const SeedMessage& seed) {
  const auto route = std::ranges::find(Routes(), seed.method,
                                       [](const Route& route) { return route.descriptor->name(); });
  const std::unique_ptr<Message> message = New(route->descriptor->input_type());
  if (!protobuf::TextFormat::ParseFromString(seed.fields, message.get())) std::abort();
  const std::string bytes = Flattened(Encode(*message, seed.tensors));
  message->ParseFromString(bytes);
  mutator.Learn(*message);
  return static_cast<char>(route - Routes().begin() + seed.on_shard * kOnShard) + bytes;
}

}  // namespace

std::vector<Parts> Seeds() {
  std::vector<Parts> seeds;
  for (const std::vector<SeedMessage>& series : RequestSeeds()) {
    std::ranges::transform(series, std::back_inserter(seeds.emplace_back()), ToPart);
  }
  protobuf::SetLogHandler(nullptr);
  return seeds;
}

absl::Status Run(const Parts& parts) {
  const std::unique_ptr<Engine> engine =
      Must(OpenEngine({}, parts[0][0] & kOnShard ? kShard : Shard{}));
  absl::Status first;
  for (std::span<const std::string> left = parts; !left.empty();) {
    const absl::Status status = Call(*engine, left);
    if (absl::IsInternal(status) || absl::IsUnknown(status)) Require(status);
    first.Update(status);
  }
  return first;
}

void Mutate(std::string& part, Random& random) {
  const std::unique_ptr<Message> message = New(RouteOf(part).descriptor->input_type());
  if (!message->ParseFromString(part.substr(1))) return MutateBytes(part);
  mutator.Mutate(*message, random);
  part = part[0] + message->SerializeAsString();
}

}  // namespace sparseops::fuzz
