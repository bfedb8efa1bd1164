// The server's engine as a Python module, with the few calls of `sparseops.Client` that the
// benchmarks make. A call is validated, grouped and committed as in the server; only gRPC is
// absent.

#include <spdlog/spdlog.h>

#include "absl/synchronization/mutex.h"
#include "server/engine/engine.h"
#include "tests/benchmarks/native.h"

namespace sparseops {
namespace {

using namespace nb::literals;

using Lengths = std::optional<Array<int32_t>>;

std::vector<api::Feature> FeaturesOf(const Names& tables, const std::string& pooling) {
  if (pooling != "sum" && pooling != "max") throw nb::value_error("pooling must be sum or max");
  std::vector<api::Feature> features;
  for (const std::string& table : tables) {
    features.push_back({table, pooling == "sum" ? api::Pooling::kSum : api::Pooling::kMax});
  }
  return features;
}

api::Batch BatchOf(std::span<const api::Feature> features, const Array<int64_t>& keys,
                   const Lengths& lengths) {
  return {features, ViewOf(keys), lengths ? std::optional(ViewOf(*lengths)) : std::nullopt};
}

std::unique_ptr<Engine> OpenEngine() {
  return OrRaise(Engine::Open({.threads = 1, .device = {"cpu"}}));
}

// One call of an op, with its request already decoded, to be made many times.
class BoundOp {
 public:
  BoundOp(std::string op, const nb::dict& inputs, Attributes attributes)
      : request_{.op = std::move(op), .attributes = std::move(attributes)} {
    request_.inputs = CopiesOf(inputs);
  }

  void Run() const { OrRaise(engine_->CallOp(request_)); }

  nb::object Output(size_t position) const {
    return ToNumpy(OrRaise(engine_->CallOp(request_)).tensors.at(position).tensor);
  }

 private:
  std::unique_ptr<Engine> engine_ = OpenEngine();
  api::OpRequest request_;
};

class LocalClient {
 public:
  void CreateTable(const std::string& name, int64_t dim, std::optional<int64_t> rows,
                   const std::string& dtype, nb::handle optimizer) {
    api::TableSpec spec = {.dim = dim, .rows = rows, .dtype = dtype};
    if (!optimizer.is_none()) {
      spec.optimizer = {nb::cast<std::string>(optimizer.attr("name")),
                        nb::cast<Attributes>(optimizer.attr("__dict__"))};
    }
    OrRaise(engine_->CreateTable({.name = name, .spec = spec}));
  }

  void Write(const std::string& table, const Array<int64_t>& keys, const Array<float>& rows) {
    OrRaise(engine_->Write({.table = table, .keys = ViewOf(keys), .rows = ViewOf(rows)}));
  }

  nb::ndarray<nb::numpy, float> Lookup(const Names& tables, const Array<int64_t>& keys,
                                       const Lengths& lengths, const std::string& pooling) {
    const api::Reply reply =
        OrRaise(engine_->Lookup({BatchOf(FeaturesOf(tables, pooling), keys, lengths)}));
    auto* pooled = new Tensor(reply.tensors[0].tensor);
    const nb::capsule owner(pooled, [](void* p) noexcept { delete static_cast<Tensor*>(p); });
    return {pooled->data(), {static_cast<size_t>(pooled->size())}, owner};
  }

  void Update(const Names& tables, const Array<int64_t>& keys, const Array<float>& gradient,
              const Lengths& lengths, const std::string& pooling) {
    const std::string request_id = Cat(++updates_);
    OrRaise(engine_->Update({.batch = BatchOf(FeaturesOf(tables, pooling), keys, lengths),
                             .grads = {ViewOf(gradient)},
                             .request_id = request_id}));
  }

 private:
  std::unique_ptr<Engine> engine_ = OpenEngine();
  int64_t updates_ = 0;
};

}  // namespace

// NOLINTBEGIN(performance-unnecessary-value-param): the macro declares `module`.
NB_MODULE(benchmark_engine, module) {
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);  // as in the server
  spdlog::set_level(spdlog::level::warn);
  nb::class_<BoundOp>(module, "BoundOp")
      .def(nb::init<std::string, const nb::dict&, Attributes>())
      .def("run", &BoundOp::Run)
      .def("output", &BoundOp::Output);
  nb::class_<LocalClient>(module, "LocalClient")
      .def(nb::init<>())
      .def("create_table", &LocalClient::CreateTable, "name"_a, "dim"_a, "rows"_a.none(), "dtype"_a,
           "optimizer"_a.none())
      .def("write", &LocalClient::Write)
      .def("lookup", &LocalClient::Lookup, "tables"_a, "keys"_a, "lengths"_a.none(), "pooling"_a)
      .def("update", &LocalClient::Update, "tables"_a, "keys"_a, "gradient"_a, "lengths"_a.none(),
           "pooling"_a);
}
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace sparseops
