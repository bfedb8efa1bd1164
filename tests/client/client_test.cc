// The C++ client against the real server program.
#include "client/cpp/client.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <set>
#include <thread>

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

TEST_F(ClientTest, AWaitingCallCanBeInterrupted) {
  const Client client = Connect({.timeout = std::nullopt, .interrupted = [] { return true; }});
  Freeze();
  EXPECT_EQ(client.ListTables().status().code(), absl::StatusCode::kCancelled);
}

}  // namespace
}  // namespace sparseops::client
