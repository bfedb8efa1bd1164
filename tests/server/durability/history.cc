#include "tests/server/durability/history.h"

#include <algorithm>

#include "server/engine/fingerprints.h"
#include "tests/server/engine/features.h"
#include "tests/support/tensors.h"

namespace sparseops {
namespace {

constexpr int64_t kDim = 24;

Optimizer Make(std::string_view name, double lr = 0.1) {
  return Must(Optimizer::Make(name, {{"lr", lr}}));
}

class Author {
 public:
  Author(int seed, int64_t rows) : random_(seed), rows_(rows) {}

  void Start() {
    const api::Initializer normal = {
        .kind = api::Initializer::Kind::kNormal, .stddev = 1, .seed = 5};
    Create("fixed", {.dim = kDim, .rows = rows_, .optimizer = Make("ftrl"), .init = normal});
    Create("keyed", {.dim = kDim, .format = RowFormat::kBFloat16, .optimizer = Make("adam")});
    Create("capped", {.dim = kDim,
                      .optimizer = Make("rowwise_adagrad"),
                      .retention = {.max_rows = rows_ / 2, .admit_after = 2}});
    for (const char* table : {"keyed", "capped"}) Write(table, rows_ / 2, "");
    Import();
  }

  void Round(int round) {
    Update({{"fixed", api::Pooling::kMean},
            {"keyed", api::Pooling::kSqrtN, 3},
            {"fixed"},
            {"imported"}},
           true);
    Update({{"capped"}}, false);
    Write("keyed", 9, round % 2 == 0 ? "" : "m");
    for (const char* table : {"fixed", "keyed"}) {
      Add([table, keys = Keys(7)](Engine& engine, const std::string& id) {
        return engine.Delete({.table = table, .keys = keys, .request_id = id}).status();
      });
    }
    Update({{"capped"}, {"keyed"}}, true);
    Alter({.name = "keyed",
           .fields = {"optimizer"},
           .spec = {.optimizer = api::Optimizer{"adam", {{"lr", 0.01 * round}}}}});
    // A ttl that nothing reaches still turns the stamps on, and the next round off.
    const auto ttl = round % 2 == 0 ? std::optional(1e6) : std::nullopt;
    Alter({.name = "keyed", .fields = {"ttl"}, .spec = {.ttl = ttl}});
    Create("brief", {.dim = kDim, .format = RowFormat::kInt8});
    Write("brief", 5, "");
    round % 2 == 0 ? Import() : ProgramUpdate();
    Add([](Engine& engine, const std::string& id) {
      return engine.DropTable({"brief", id}).status();
    });
  }

  History history;

 private:
  void Add(const std::function<absl::Status(Engine&, const std::string&)>& change) {
    const std::string id = Cat("1800000000000-00000000000000ab-", history.size() + 1);
    history.push_back([=](Engine& engine) { return change(engine, id); });
  }

  Tensor Keys(int64_t count) { return Longs(RandomIndices(random_, count, rows_)); }
  Tensor Matrix(const Shape& shape) { return RandomTensor(random_, DType::kFloat32, shape); }

  void Create(const char* name, const ParsedSpec& spec) {
    Add([=](Engine& engine, const std::string& id) {
      return engine.CreateTable({.name = name, .spec = Unparse(spec), .request_id = id}).status();
    });
  }

  void Alter(const api::AlterTableRequest& request) {
    Add([=](Engine& engine, const std::string& id) {
      api::AlterTableRequest named = request;
      named.request_id = id;
      return engine.AlterTable(named).status();
    });
  }

  void Write(const char* table, int64_t count, const char* slot) {
    Add([=, keys = Keys(count), rows = Matrix({count, kDim})](Engine& engine,
                                                              const std::string& id) {
      return engine
          .Write({.table = table, .keys = keys, .rows = rows, .slot = slot, .request_id = id})
          .status();
    });
  }

  void Update(const std::vector<api::Feature>& features, bool pooled) {
    const int64_t count = std::ssize(features);
    const int64_t samples = std::max<int64_t>(rows_ / 64, 3);
    const Int64s lengths = RandomIndices(random_, count * samples, 4);
    int64_t keys = 0;
    for (const int64_t length : lengths) keys += length;
    api::UpdateRequest request = {{Features(features), Keys(keys)},
                                  {Matrix({pooled ? samples : keys, count * kDim})}};
    if (pooled) request.batch.lengths = Longs(lengths);
    if (count > 2) request.batch.weights = Matrix({keys});
    request.in_order = !pooled;
    if (count == 2) request.lr = 0.25;
    Add([=](Engine& engine, const std::string& id) {
      api::UpdateRequest named = request;
      named.request_id = id;
      return engine.Update(named).status();
    });
  }

  // Steps rows by their own values.
  void ProgramUpdate() {
    Add([keys = Keys(6)](Engine& engine, const std::string& id) {
      const api::ProgramStep lookup = {
          api::LookupRequest{{Features({{"fixed"}})}}, {{"keys", "k"}}, {"rows"}};
      const api::ProgramStep update = {api::UpdateRequest{{Features({{"keyed"}})}},
                                       {{"keys", "k"}, {"grad", "rows"}}};
      return engine
          .RunProgram({.inputs = {{"k", keys}}, .steps = {lookup, update}, .request_id = id})
          .status();
    });
  }

  void Import() {
    Add([rows = Matrix({rows_, kDim})](Engine& engine, const std::string& id) {
      const ParsedSpec spec = {.dim = kDim, .rows = rows.dim(0), .optimizer = Make("sgd")};
      std::optional<api::TableBlock> block = api::TableBlock{0, {{"rows", rows}}};
      return engine
          .ImportTables({.headers = {{"imported", spec, {{"rows", rows.dtype(), rows.shape()}}}},
                         .next_block = [&] { return std::exchange(block, std::nullopt); },
                         .replace = true,
                         .request_id = id})
          .status();
    });
  }

  std::mt19937 random_;
  const int64_t rows_;
};

}  // namespace

History MakeHistory(int seed, int64_t rows, int rounds) {
  Author author(seed, rows);
  author.Start();
  for (int round = 0; round < rounds; ++round) author.Round(round);
  return std::move(author.history);
}

std::string Describe(const Engine& engine) {
  std::string text;
  for (const TablePtr& table : engine.AllTables()) {
    const std::string_view name = table->name();
    Export cut = Must(engine.BeginExport({&name, 1}, TableCut::Content::kEverything));
    Fingerprint digest = FingerprintOf(cut.headers());
    std::vector<std::pair<int64_t, size_t>> stamps;  // only their order is the same in each run
    while (const std::optional<api::TableBlock> block = Must(cut.Next())) {
      for (const auto& [column, tensor] : block->columns) {
        if (column != api::kChangedColumn) {
          digest.Add(tensor.data(), tensor.bytes());
          continue;
        }
        for (const int64_t stamp : tensor.span<int64_t>())
          stamps.emplace_back(stamp, stamps.size());
      }
    }
    std::ranges::sort(stamps);
    for (const auto& [stamp, position] : stamps) digest.Add(&position, sizeof(position));
    text += Cat(name, " v", table->version(), " size ", table->size(), " step ", table->step(),
                " evictions ", table->counters().evictions.load(), " #", digest.value(), "\n");
  }
  return text;
}

}  // namespace sparseops
