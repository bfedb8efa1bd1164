#include <thread>

#include "tests/server/engine/engine_fixture.h"

namespace sparseops {
namespace {

using testing::ElementsAre;

api::ProgramStep Binary(const std::string& op, const std::string& a, const std::string& b,
                        const std::string& y) {
  return {api::OpRequest{op}, {{"a", a}, {"b", b}}, {y}};
}

api::ProgramStep Lookup(const std::string& table, const std::string& rows) {
  return {api::LookupRequest{{Features({{table}})}}, {{"keys", "keys"}}, {rows}};
}

api::ProgramStep Update(const std::string& table, const std::string& grad,
                        const std::string& keys = "keys") {
  return {api::UpdateRequest{{Features({{table}})}}, {{"keys", keys}, {"grad", grad}}};
}

class ProgramTest : public EngineTest {
 protected:
  void SetUp() override {
    EngineTest::SetUp();
    if (IsSkipped()) return;
    Create("a", {.dim = 1, .optimizer = Sgd()});
    Create("b", {.dim = 1, .rows = 2, .optimizer = Sgd()}, "cpu");
    Write("a", {1}, {3});
    Write("b", {1}, {5});
  }

  absl::StatusOr<api::Reply> Run(std::vector<api::ProgramStep> steps,
                                 std::vector<std::string> outputs,
                                 const std::string& request_id = "") {
    return engine().RunProgram({.inputs = {{"keys", Longs({1})},
                                           {"bad_keys", Longs({2})},
                                           {"one", Floats({1})},
                                           {"column", Floats(Doubles(1 << 10), {1 << 10, 1})},
                                           {"row", Floats(Doubles(1 << 10))}},
                                .steps = std::move(steps),
                                .outputs = std::move(outputs),
                                .request_id = request_id});
  }
};

TEST_P(ProgramTest, ChainsLookupsAndOpsAndReturnsOnlyWhatIsAsked) {
  const api::Reply reply = Must(Run({Lookup("a", "x"), Lookup("b", "y"),
                                     Binary("mul", "x", "y", "z"), Binary("sub", "z", "x", "w")},
                                    {"w", "x"}));
  ASSERT_EQ(reply.tensors.size(), 2);
  EXPECT_EQ(reply.tensors[0].name, "w");
  EXPECT_THAT(Values(reply.tensors[0].tensor), ElementsAre(12));
  EXPECT_THAT(Values(reply.tensors[1].tensor), ElementsAre(3));
}

TEST_P(ProgramTest, UpdatesCommitTogetherOrNotAtAll) {
  EXPECT_TRUE(Refused(Run({Lookup("a", "x"), Update("a", "x"), Update("b", "x", "bad_keys")}, {}),
                      {"program: step 2: update: table 'b': keys[0] = 2 is not in [0, 2)"}));
  EXPECT_THAT(Read("a", {1}), ElementsAre(3));
  Must(Run({Lookup("a", "x"), Update("a", "x"), Update("b", "x"), Update("b", "x")}, {}));
  EXPECT_THAT(Read("a", {1}), ElementsAre(0));
  EXPECT_THAT(Read("b", {1}), ElementsAre(-1));
}

TEST_P(ProgramTest, ARetryRecomputesItsOutputsAndUpdatesNothing) {
  const auto run = [&] { return Must(Run({Lookup("b", "y"), Update("b", "y")}, {"y"}, "id")); };
  EXPECT_THAT(Values(run().tensors[0].tensor), ElementsAre(5));
  Write("b", {1}, {7});
  const api::Reply retry = run();
  EXPECT_TRUE(retry.repeated);
  EXPECT_THAT(Values(retry.tensors[0].tensor), ElementsAre(7));
  EXPECT_THAT(Read("b", {1}), ElementsAre(7));
  EXPECT_TRUE(
      Refused(Run({Lookup("a", "y"), Update("b", "y")}, {"y"}, "id"), {"different change"}));
}

TEST_P(ProgramTest, ConcurrentProgramsUpdateTheRowsThatTheyRead) {
  // w - (w - (w + 1)) counts up only if nothing changes w in between.
  const auto count = [&] {
    for (int i = 0; i < 30; ++i) {
      EXPECT_TRUE(Run({Lookup("a", "w"), Lookup("b", "v"), Binary("add", "v", "one", "next"),
                       Binary("sub", "w", "next", "ga"), Binary("sub", "v", "next", "gb"),
                       Update("a", "ga"), Update("b", "gb")},
                      {})
                      .ok());
    }
  };
  { const std::jthread first(count), second(count); }
  EXPECT_THAT(Read("a", {1}), ElementsAre(65));
}

TEST_P(ProgramTest, ErrorsNameTheStep) {
  EXPECT_TRUE(
      Refused(Run({Lookup("a", "x"), Binary("add", "x", "y", "z")}, {}), {"step 1", "'y'"}));
  EXPECT_TRUE(Refused(Run({Lookup("a", "x"), Lookup("a", "x")}, {}), {"step 1", "twice"}));
  EXPECT_TRUE(Refused(Run({Binary("add", "keys", "one", "z")}, {}), {"step 0: add", "dtype"}));
  EXPECT_TRUE(Refused(Run({Update("a", "one"), Lookup("a", "x")}, {}), {"step 1", "follow"}));
  EXPECT_TRUE(Refused(Run({}, {"x"}), {"outputs", "'x'"}));
  EXPECT_TRUE(Refused(Run({Lookup("c", "x")}, {}), {"step 0", "'c'"}, absl::StatusCode::kNotFound));
}

TEST_P(ProgramTest, StepsAndBytesAreBounded) {
  EXPECT_TRUE(Refused(Run(std::vector(1025, Update("a", "one")), {}), {"1025 steps"}));
  const Tensor side = Floats(Doubles(3000));
  EXPECT_TRUE(Refused(engine().RunProgram({{{"x", side}, {"y", side.Reshaped({3000, 1})}},
                                           {Binary("add", "x", "y", "z")}}),
                      {"step 0", "--max-message-size"}, absl::StatusCode::kResourceExhausted));
  EXPECT_TRUE(Refused(Run({Lookup("a", "x"), Binary("add", "row", "column", "z"), Update("a", "x")},
                          {"z", "z", "z"}),
                      {"--max-message-size"}, absl::StatusCode::kResourceExhausted));
  EXPECT_THAT(Read("a", {1}), ElementsAre(3));
}

INSTANTIATE_ON_BACKENDS(ProgramTest);

}  // namespace
}  // namespace sparseops
