// The server's engine as a Python module, with the few calls of `sparseops.Client` that the
// benchmarks make. A call is validated, grouped and committed as in the server; only gRPC is
// absent.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>
#include <spdlog/spdlog.h>

#include <stdexcept>

#include "server/engine/engine.h"

namespace sparseops {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

template <typename T>
using Array = nb::ndarray<const T, nb::c_contig, nb::device::cpu>;
using Names = std::vector<std::string>;
using Lengths = std::optional<Array<int32_t>>;

template <typename T>
T OrRaise(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

template <typename T>
Tensor ViewOf(const Array<T>& array) {
  const Shape shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  return Tensor::View(kDTypeOf<T>, shape, array.data());
}

Batch BatchOf(const Names& tables, const Array<int64_t>& keys, const Lengths& lengths,
              const std::string& pooling) {
  if (pooling != "sum" && pooling != "max") throw nb::value_error("pooling must be sum or max");
  Batch batch = {.keys = ViewOf(keys)};
  if (lengths) batch.lengths = ViewOf(*lengths);
  for (const std::string& table : tables) {
    batch.features.push_back({table, pooling == "sum" ? Pooling::kSum : Pooling::kMax});
  }
  return batch;
}

std::unique_ptr<Engine> OpenEngine() {
  return OrRaise(Engine::Open({.threads = 1, .device = {"cpu"}}));
}

// One call of an op, with its request already decoded, to be made many times.
class BoundOp {
 public:
  BoundOp(std::string op, const nb::dict& inputs, Attributes attributes)
      : op_(std::move(op)), request_{.op = op_, .attributes = std::move(attributes)} {
    for (const auto& [name, value] : inputs) {
      const auto array = nb::cast<nb::ndarray<nb::ro, nb::c_contig>>(value);
      const DType dtype =
          ParseDType(nb::cast<std::string>(value.attr("dtype").attr("name"))).value();
      const Shape shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
      const Tensor copy = OrRaise(Tensor::Allocate(dtype, shape));
      memcpy(copy.data(), array.data(), copy.bytes());
      request_.inputs.push_back({nb::cast<std::string>(name), copy});
    }
  }

  void Run() const { OrRaise(engine_->CallOp(request_)); }

  nb::object Output(size_t position) const {
    const Tensor output = OrRaise(engine_->CallOp(request_)).tensors.at(position).tensor;
    const std::vector<int64_t> shape(output.shape().begin(), output.shape().end());
    return nb::module_::import_("numpy").attr("ndarray")(shape, ToString(output.dtype()),
                                                         nb::bytes(output.data(), output.bytes()));
  }

 private:
  std::unique_ptr<Engine> engine_ = OpenEngine();
  std::string op_;
  OpRequest request_;
};

class LocalClient {
 public:
  void CreateTable(const std::string& name, int64_t dim, int64_t rows, const std::string& dtype,
                   nb::handle optimizer) {
    TableSpec spec = {.dim = dim, .rows = rows, .format = OrRaise(ParseRowFormat(dtype))};
    if (!optimizer.is_none()) {
      spec.optimizer = OrRaise(Optimizer::Make(nb::cast<std::string>(optimizer.attr("name")),
                                               nb::cast<Attributes>(optimizer.attr("__dict__"))));
    }
    OrRaise(engine_->CreateTable({.name = name, .spec = spec}));
  }

  void Write(const std::string& table, const Array<int64_t>& keys, const Array<float>& rows) {
    OrRaise(engine_->Write({.table = table, .keys = ViewOf(keys), .rows = ViewOf(rows)}));
  }

  nb::ndarray<nb::numpy, float> Lookup(const Names& tables, const Array<int64_t>& keys,
                                       const Lengths& lengths, const std::string& pooling) {
    const Reply reply = OrRaise(engine_->Lookup({BatchOf(tables, keys, lengths, pooling)}));
    auto* pooled = new Tensor(reply.tensors[0].tensor);
    const nb::capsule owner(pooled, [](void* p) noexcept { delete static_cast<Tensor*>(p); });
    return {pooled->data(), {static_cast<size_t>(pooled->size())}, owner};
  }

  void Update(const Names& tables, const Array<int64_t>& keys, const Array<float>& gradient,
              const Lengths& lengths, const std::string& pooling) {
    const std::string request_id = Cat(++updates_);
    OrRaise(engine_->Update({.batch = BatchOf(tables, keys, lengths, pooling),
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
  spdlog::set_level(spdlog::level::warn);
  nb::class_<BoundOp>(module, "BoundOp")
      .def(nb::init<std::string, const nb::dict&, Attributes>())
      .def("run", &BoundOp::Run)
      .def("output", &BoundOp::Output);
  nb::class_<LocalClient>(module, "LocalClient")
      .def(nb::init<>())
      .def("create_table", &LocalClient::CreateTable, "name"_a, "dim"_a, "rows"_a, "dtype"_a,
           "optimizer"_a.none())
      .def("write", &LocalClient::Write)
      .def("lookup", &LocalClient::Lookup, "tables"_a, "keys"_a, "lengths"_a.none(), "pooling"_a)
      .def("update", &LocalClient::Update, "tables"_a, "keys"_a, "gradient"_a, "lengths"_a.none(),
           "pooling"_a);
}
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace sparseops
