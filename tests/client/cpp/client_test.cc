// The C++ client against the real server program.
#include "sparseops/client.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <future>
#include <set>
#include <thread>

#include "kernels/base/status.h"

namespace sparseops::client {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using namespace std::chrono_literals;

Tensor Keys(std::vector<int64_t> keys) { return Tensor::Of(std::move(keys)); }

std::vector<float> Values(const absl::StatusOr<Outputs>& outputs, int index = 0) {
  const auto values = outputs.value().tensors.at(index).span<float>();
  return {values.begin(), values.end()};
}

class ClientTest : public ::testing::Test {
 protected:
  void SetUp() override {
    int log[2];
    ASSERT_EQ(pipe(log), 0);
    server_ = fork();
    ASSERT_GE(server_, 0);
    if (server_ == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      dup2(log[1], STDERR_FILENO);
      execl(SERVER_PROGRAM, SERVER_PROGRAM, "--ephemeral", "--listen=127.0.0.1:0", nullptr);
      _exit(1);
    }
    close(log[1]);
    log_ = fdopen(log[0], "r");
    constexpr std::string_view kReady = "listening on ";
    for (char line[1000]; address_.empty() && fgets(line, sizeof(line), log_) != nullptr;) {
      if (char* ready = strstr(line, kReady.data())) address_ = strtok(ready + kReady.size(), "\n");
    }
    ASSERT_NE(address_, "");
    ASSERT_TRUE(Connect().CreateTable("t", {.dim = 2, .optimizer = {{"sgd", {{"lr", 1.0}}}}}).ok());
  }

  void TearDown() override {
    if (server_ <= 0) return;
    kill(server_, SIGKILL);
    waitpid(server_, nullptr, 0);
    fclose(log_);
  }

  Client Connect(ClientOptions options = {}) const {
    return Client::Connect(address_, std::move(options)).value();
  }

  void Freeze() const {
    kill(server_, SIGSTOP);
    waitpid(server_, nullptr, WUNTRACED);
  }
  void Thaw() const { kill(server_, SIGCONT); }

 private:
  pid_t server_ = 0;
  FILE* log_ = nullptr;
  std::string address_;
};

const Feature kT[] = {{"t"}};

TEST_F(ClientTest, TrainsAndServesATable) {
  const Client client = Connect();
  ASSERT_TRUE(
      client.Write("t", Keys({5, -9}), Tensor::Of(std::vector<float>{1, 2, 3, 6}, {2, 2})).ok());
  const Feature features[] = {{"t"}, {"t", Pooling::kMean}};
  const Batch batch{.features = features, .keys = Keys({5, 5, -9}), .lengths = Keys({1, 2})};
  EXPECT_THAT(Values(client.Lookup(batch)), ElementsAre(1, 2, 2, 4));

  ASSERT_TRUE(client.Update(batch, Tensor::Of(std::vector<float>{1, 1, 2, 2}, {1, 4})).ok());
  EXPECT_THAT(Values(client.Read("t", Keys({5, -9}))), ElementsAre(-1, 0, 2, 5));
  ASSERT_TRUE(client.Delete("t", Keys({5})).ok());
  const TableInfo info = client.GetTable("t").value();
  EXPECT_EQ(info.size, 1);
  EXPECT_EQ(info.spec.optimizer.value().name, "sgd");
  ASSERT_TRUE(client.DropTable("t").ok());
  EXPECT_THAT(client.ListTables().value(), IsEmpty());
}

TEST_F(ClientTest, LooksUpIntoTheCallersMemory) {
  const Client client = Connect();
  float out[4] = {7, 7, 7, 7};
  const Batch batch{.features = kT, .keys = Keys({1, 2})};
  const auto wrong = client.Lookup(batch, {.out = Tensor::View(DType::kFloat32, {4}, out)});
  EXPECT_EQ(wrong.status(), Invalid("lookup: out has shape [4], but must be [2, 2]"));
  EXPECT_THAT(out, Each(7));
  ASSERT_TRUE(client.Lookup(batch, {.out = Tensor::View(DType::kFloat32, {2, 2}, out)}).ok());
  EXPECT_THAT(out, Each(0));
}

TEST_F(ClientTest, CallsOps) {
  const Tensor x = Tensor::Of<float>({1, 2});
  const auto sum = Connect().CallOp("add", {{"a", x}, {"b", x}}, {{"alpha", 2.0}}, "cpu");
  EXPECT_THAT(Values(sum), ElementsAre(3, 6));
  EXPECT_EQ(sum->device, "cpu");
  EXPECT_EQ(std::ranges::count(Connect().ListOps().value(), "add", &OpInfo::name), 1);
}

TEST_F(ClientTest, RefusesATensorItCannotSendWithoutReadingIt) {
  const auto send = [&](int64_t size) {
    return Connect().CallOp("add", {{"a", Tensor::View(DType::kFloat32, {size}, nullptr)}});
  };
  EXPECT_THAT(send(-1).status().message(), HasSubstr("negative"));
  EXPECT_THAT(send(1LL << 30).status().message(), HasSubstr("2 GiB"));
}

TEST_F(ClientTest, ThreadsShareAClientAndNoRequestId) {
  const Client client = Connect();
  std::vector<std::string> ids(400);
  {
    std::atomic<int> next = 0;
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int i = next++; i < 400; i = next++) {
          const Tensor grad = Tensor::Of(std::vector<float>{-1, -2}, {1, 2});
          ids[i] = client.Update({kT, Keys({0})}, grad).value().request_id;
        }
      });
    }
  }
  EXPECT_EQ(std::set(ids.begin(), ids.end()).size(), 400);
  EXPECT_THAT(Values(client.Read("t", Keys({0}))), ElementsAre(400, 800));
}

TEST_F(ClientTest, AChangeThatTimedOutCanBeRepeated) {
  const Client client = Connect();
  const Batch batch{.features = kT, .keys = Keys({0})};
  const Tensor grad = Tensor::Of(std::vector<float>{-1, -2}, {1, 2});
  ASSERT_TRUE(client.Lookup(batch).ok());
  Freeze();
  const absl::Status status = client.WithTimeout(50ms).Update(batch, grad).status();
  Thaw();
  EXPECT_EQ(status.code(), absl::StatusCode::kDeadlineExceeded);
  for (int i = 0; i < 2; ++i) {
    ASSERT_TRUE(client.Update(batch, grad, {.request_id = RequestIdOf(status)}).ok());
  }
  EXPECT_THAT(Values(client.Lookup(batch)), ElementsAre(1, 2));
}

TEST_F(ClientTest, AsynchronousCallsChainThroughCallbacks) {
  const AsyncClient async = Connect().Async();
  const Feature features[] = {{"t"}};
  std::vector<Future<Change>> updates;
  for (float i = 0; i < 100; ++i) {
    const float grad[] = {-1, -i};  // gone before the call is sent
    updates.push_back(
        async.Update({features, Keys({7})}, Tensor::View(DType::kFloat32, {1, 2}, grad)));
  }
  for (const auto& update : updates) EXPECT_EQ(update.Get()->request_id, update.request_id());

  std::promise<Future<Outputs>> read;
  async.GetTable("t").OnReady([&](const absl::StatusOr<TableInfo>& table) {
    read.set_value(async.Read(table->name, Keys({7})));
  });
  EXPECT_THAT(Values(read.get_future().get().Get()), ElementsAre(100, 4950));
}

TEST_F(ClientTest, AFutureCanBeCancelled) {
  const AsyncClient async = Connect({.timeout = std::nullopt}).Async();
  Freeze();
  const Future<Change> drop = async.DropTable("t");
  EXPECT_FALSE(drop.Wait(20ms));
  drop.Cancel();
  EXPECT_TRUE(absl::IsCancelled(drop.Get().status()));
  EXPECT_EQ(RequestIdOf(drop.Get().status()), drop.request_id());
  Thaw();
  EXPECT_TRUE(async.DropTable("t", {drop.request_id()}).Get().ok());
  drop.Cancel();  // too late, and harmless
}

TEST_F(ClientTest, AWaitingCallCanBeInterrupted) {
  const Client client = Connect({.timeout = std::nullopt, .interrupted = [] { return true; }});
  Freeze();
  EXPECT_EQ(client.ListTables().status().code(), absl::StatusCode::kCancelled);
}

TEST_F(ClientTest, RunsAProgramThatReadsLikeCode) {
  ProgramBuilder p;
  const Value products = p.Lookup("t", p.Input("candidates")) * p.Input("query");
  const Value scores =
      p.Op("reduce_sum", {{"x", products}, {"axes", Keys({1})}}, {{"keepdims", false}});
  const std::vector<Value> best = p.Op("top_k", {{"x", scores}}, {{"k", 2}}, 2);
  const Value masked = p.Op(
      "where", {{"condition", (scores > 3.0f) & (scores != 7.0f)}, {"a", -scores}, {"b", 0.0f}});
  const Program program = p.Build({1.0f + best[0] / 2.0f, best[1], masked}).value();

  const Client client = Connect();
  ASSERT_TRUE(
      client.Write("t", Keys({1, 2, 3}), Tensor::Of(std::vector<float>{1, 2, 5, 6, 3, 4}, {3, 2}))
          .ok());
  const NamedTensor query = {"query", Tensor::Of<float>({1, 1})};
  const auto outputs = client.Run(program, {query, {"candidates", Keys({1, 2, 3})}});
  EXPECT_THAT(Values(outputs), ElementsAre(6.5, 4.5));
  EXPECT_EQ(outputs->tensors[1].span<int64_t>()[1], 2);
  EXPECT_THAT(Values(outputs, 2), ElementsAre(0, -11, 0));
  EXPECT_THAT(outputs->versions, ElementsAre(1));
  EXPECT_THAT(client.Run(program, {query}).status().ToString(),
              HasSubstr("input 'candidates' must be given"));
  EXPECT_THAT(client.Run(program, {{"%0", Keys({1})}}).status().ToString(), HasSubstr("no input"));
}

TEST_F(ClientTest, AProgramsUpdateIsAppliedOnce) {
  ProgramBuilder p;
  const Value keys = p.Input("keys");
  const Value rows = p.Lookup("t", keys);
  p.Update({.features = {{"t"}}, .keys = keys}, {rows - p.Input("target")});
  const Program program = p.Build({rows * 2.0f}).value();

  const Client client = Connect();
  std::vector<NamedTensor> inputs = {{"keys", Keys({1})}, {"target", Tensor::Of<float>({3, 4})}};
  EXPECT_FALSE(client.Run(program, inputs, {.request_id = "once"}).value().repeated);
  std::swap(inputs[0], inputs[1]);
  const auto again = client.Run(program, inputs, {.request_id = "once"});
  EXPECT_THAT(Values(again), ElementsAre(6, 8));
  EXPECT_TRUE(again->repeated);
  EXPECT_EQ(client.GetTable("t").value().step, 1);
}

TEST_F(ClientTest, AConstantOfAnotherDTypeIsRefused) {
  ProgramBuilder p;
  const Program program = p.Build({p.Lookup("t", Keys({1})) * 0.5}).value();
  EXPECT_THAT(Connect().Run(program, {}).status().ToString(),
              HasSubstr("step 1: mul: b has dtype float64"));
}

TEST_F(ClientTest, AltersLimitsAndListsHashedKeys) {
  const Client client = Connect();
  const int64_t key = HashKey("a");
  ASSERT_TRUE(client.Write("t", Keys({key}), Tensor::Of(std::vector<float>{1, 2}, {1, 2})).ok());
  ASSERT_TRUE(client.AlterTable("t", {.max_rows = 5, .ttl = 600.0}).ok());
  const TableSpec spec = client.AlterTable("t", {.ttl = NoLimit()}).value().spec;
  EXPECT_EQ(spec.max_rows, 5);
  EXPECT_EQ(spec.ttl, std::nullopt);

  KeyReader keys = client.Keys("t").value();
  EXPECT_EQ(keys.Next().value().value().span<uint64_t>()[0], 0xE6C632B61E964E1F);
  for (int i = 0; i < 2; ++i) EXPECT_FALSE(keys.Next().value().has_value());
}

TEST_F(ClientTest, TheTimeoutOfATransferIsForEachBlock) {
  constexpr int64_t kRows = 1 << 16;
  const std::vector<float> rows(kRows * 16, 3);
  std::vector<int64_t> done;
  const Progress slow = [&](int64_t bytes, int64_t total) {
    EXPECT_EQ(total, kRows * 64);
    if (done.empty()) std::this_thread::sleep_for(2100ms);
    done.push_back(bytes);
  };
  const Client client = Connect({.timeout = 2s});
  ASSERT_TRUE(
      client.ImportTable("a", Matrix::RowMajor(rows.data(), kRows, 16), {.progress = slow}).ok());
  EXPECT_GT(done.size(), 4);
  EXPECT_TRUE(std::ranges::is_sorted(done));
  EXPECT_EQ(done.back(), kRows * 64);

  const std::string path = Cat(::testing::TempDir(), "client_test_", getpid());
  EXPECT_EQ(client.ExportTables({"a"}, path).value(), kRows * 64);
  const auto imported = client.ImportTables(path, {.dtype = "float16", .replace = true});
  std::filesystem::remove(path);
  EXPECT_EQ(imported.value().tables.at(0).info.version, 2);
  EXPECT_THAT(Values(client.Read("a", Keys({kRows - 1}))), Each(3));
}

}  // namespace
}  // namespace sparseops::client
