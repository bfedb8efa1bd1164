// Fuzzes the methods of both protocols. A part is a byte that names a method, and then a message.
#include <google/protobuf/text_format.h>

#include "absl/strings/str_replace.h"
#include "common/wire/codec.h"
#include "kernels/base/memory_meter.h"
#include "server/protocols/native/methods.h"
#include "server/protocols/open_inference/methods.h"
#include "tests/fuzz/message_mutator.h"
#include "tests/fuzz/request_seeds.h"
#include "tests/support/tensors.h"

namespace sparseops::fuzz {
namespace {

namespace protobuf = google::protobuf;

// If the first byte of an input has this bit, the engine is kShard.
constexpr int kOnShard = 0x80;

MessageMutator mutator;

// The methods that are fuzzed, bound to `engine`.
MethodList MethodsOf(Engine& engine) {
  MethodList list;
  AddNativeMethods(engine, list);
  AddKserveMethods(engine, {}, list);
  AddNativeStreamMethods(engine, list);
  return list;
}

// A method, by its position in one of the two vectors of MethodsOf.
struct Route {
  const protobuf::MethodDescriptor* descriptor;
  bool is_stream;
  size_t index;
};

const std::vector<Route>& Routes() {
  static const std::vector<Route> routes = [] {
    std::vector<Route> routes;
    const auto add = [&](const auto& methods, bool is_stream) {
      for (size_t i = 0; i < methods.size(); ++i) {
        const std::string name = absl::StrReplaceAll(methods[i].path + 1, {{"/", "."}});
        routes.push_back(
            {protobuf::DescriptorPool::generated_pool()->FindMethodByName(name), is_stream, i});
      }
    };
    const std::unique_ptr<Engine> engine = Must(OpenEngine());
    const MethodList list = MethodsOf(*engine);
    add(list.methods, /*is_stream=*/false);
    add(list.stream_methods, /*is_stream=*/true);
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

// Returns a part's message in two slices, as it might come off the network.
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

// A stream of the first part in `left`, and of those after it that name the same method.
class Messages final : public MessageStream {
 public:
  explicit Messages(std::span<const std::string>& left) : left_(left), route_(RouteOf(left[0])) {}

  bool Read(sparseops::Message& message) override {
    if (left_.empty() || &RouteOf(left_[0]) != &route_) return false;
    message.encoded = MessageOf(left_[0]);
    left_ = left_.subspan(1);
    return true;
  }
  bool Write(sparseops::Message message) override {
    message.EncodeTensors();
    CheckReply(route_, message.encoded);
    return true;
  }
  bool IsOver() const override { return false; }

 private:
  std::span<const std::string>& left_;
  const Route& route_;
};

// Stands in for the server's memory limit.
class SmallAccount final : public MemoryMeter::Account {
  absl::Status Ask(int64_t bytes) override {
    return bytes <= 2 << 20 ? absl::OkStatus() : absl::ResourceExhaustedError("the fuzzer's limit");
  }
  void Take(int64_t /*bytes*/) override {}
  void Close(int64_t /*bytes*/) override {}
};

// Makes one call, whose messages it takes off the front of `left`.
absl::Status MakeCall(const MethodList& list, std::span<const std::string>& left) {
  const Route& route = RouteOf(left[0]);
  Messages messages(left);
  if (route.is_stream) return list.stream_methods[route.index].handle({}, messages);
  const Method& method = list.methods[route.index];
  sparseops::Message request;
  messages.Read(request);
  const sparseops::Message copy = request;
  const absl::StatusOr<sparseops::Message> reply = Refusable([&] {
    SmallAccount account;
    const MemoryMeter meter(account);
    return method.handle({}, request);
  });
  if (reply.ok()) {
    messages.Write(*reply);
  } else if (method.error_reply != nullptr) {
    CheckReply(route, method.error_reply(copy, reply.status()));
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
  const MethodList list = MethodsOf(*engine);
  absl::Status first;
  for (std::span<const std::string> left = parts; !left.empty();) {
    const absl::Status status = MakeCall(list, left);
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
