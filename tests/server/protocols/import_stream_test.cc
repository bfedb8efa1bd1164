#include <grpcpp/server_builder.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <deque>

#include "absl/time/clock.h"
#include "common/checkpoint/table_reader.h"
#include "server/engine/engine.h"
#include "server/protocols/native/methods.h"
#include "sparseops/v1/service.pb.h"
#include "tests/support/faulty_disk.h"
#include "tests/support/tensors.h"

namespace sparseops {
namespace {

// A client that has sent all its messages, and keeps the replies that follow the commit.
class ScriptedStream final : public MessageStream {
 public:
  std::deque<Message> unread;
  std::vector<v1::ImportReply> after_commit;

  bool Read(Message& message) override {
    if (unread.empty()) return false;
    message = unread.front();
    unread.pop_front();
    return true;
  }
  bool Write(Message message) override {
    return !unread.empty() || Decode(message, after_commit.emplace_back()).ok();
  }
  bool IsOver() const override { return false; }
};

// A client's timeout runs from the last message.
TEST(ImportStream, KeepsAnsweringWhileASlowDiskTakesTheTables) {
  const grpc::ServerBuilder links_grpc;  // without its static initializers, buffers crash
  auto disk = std::make_shared<FaultyDisk>();
  std::atomic<bool> was_slow = false;
  disk->before_write = [&](const std::string& file) {
    if (file.starts_with("table-") && !was_slow.exchange(true)) {
      absl::SleepFor(absl::Milliseconds(300));
    }
  };
  const auto engine = Must(Engine::Open(
      {.device = {"cpu"}, .data_dir = "disk", .lock_directory = [&](const std::string&) {
         return disk;
       }}));

  ScriptedStream stream;
  v1::ImportRequest first;
  for (const char* name : {"a", "b"})
    *first.add_headers() = MatrixHeader(name, DType::kFloat32, 1, 2);
  stream.unread.emplace_back(first);
  v1::ImportRequest part;
  const NamedTensor rows = {"rows", Floats({1, 2}, {1, 2})};
  for (const int table : {0, 1}) {
    part.set_table(table);
    stream.unread.emplace_back(part, std::vector{rows});
  }
  part.set_commit(true);
  stream.unread.emplace_back(part);

  MethodList list;
  AddNativeStreamMethods(*engine, list);
  const auto import =
      std::ranges::find(list.stream_methods, std::string_view("import"), &StreamMethod::name);
  ASSERT_EQ(import->handle({}, stream), absl::OkStatus());

  ASSERT_GE(stream.after_commit.size(), 2);
  EXPECT_EQ(stream.after_commit.front().ByteSizeLong(), 0);
  EXPECT_EQ(stream.after_commit.back().tables_size(), 2);
}

}  // namespace
}  // namespace sparseops
