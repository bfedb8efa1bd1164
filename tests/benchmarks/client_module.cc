// Makes and times a workload's calls with the C++ client. Python is not involved while they run.

#include "sparseops/client.h"
#include "tests/benchmarks/native.h"

namespace sparseops {
namespace {

client::Client Connect(const Names& addresses, const std::string& ca, bool shared_memory) {
  client::ClientOptions options;
  if (!ca.empty()) options.tls = {.ca = ca};
  options.shared_memory = shared_memory;
  return OrRaise(client::Client::Connect(addresses, options));
}

client::Program Scoring(int64_t best) {
  client::ProgramBuilder p;
  const client::Value products = p.Lookup("t0", p.Input("candidates")) * p.Input("query");
  const client::Value scores =
      p.Op("reduce_sum", {{"x", products}, {"axes", Tensor::Of(std::vector<int64_t>{1})}},
           {{"keepdims", false}});
  const std::vector<client::Value> top = p.Op("top_k", {{"x", scores}}, {{"k", best}}, 2);
  return OrRaise(p.Build({top[0], top[1]}));
}

class Caller {
 public:
  Caller(const Names& addresses, const std::string& ca, bool shared_memory)
      : client_(Connect(addresses, ca, shared_memory)) {}

  void UseTables(const Names& tables, nb::handle lengths, const std::string& pooling,
                 nb::handle values, int64_t best) {
    using enum client::Pooling;
    const std::map<std::string, client::Pooling> poolings = {
        {"sum", kSum}, {"mean", kMean}, {"max", kMax}};
    for (const std::string& table : tables) features_.push_back({table, poolings.at(pooling)});
    lengths_ = CopyOf(lengths);
    values_ = CopyOf(values);
    scoring_ = Scoring(best);
  }

  void UseOp(std::string op, const nb::dict& inputs, Attributes attributes) {
    op_ = std::move(op);
    inputs_ = CopiesOf(inputs);
    attributes_ = std::move(attributes);
  }

  std::vector<double> Time(const Names& steps, const std::vector<Array<int64_t>>& calls,
                           const std::vector<double>& due) const {
    return Loop(calls, due, [&](const Array<int64_t>& keys) {
      for (const std::string& step : steps) Take(step, ViewOf(keys));
    });
  }

  nb::object Output(const std::string& step, const Array<int64_t>& keys, size_t position) const {
    return ToNumpy(Take(step, ViewOf(keys)).at(position));
  }

 private:
  Tensors Take(std::string_view step, const Tensor& keys) const {
    if (step == "lookup") return OrRaise(client_.Lookup({features_, keys, lengths_})).tensors;
    if (step == "read") return OrRaise(client_.Read("t0", keys)).tensors;
    if (step == "op") return OrRaise(client_.CallOp(op_, inputs_, attributes_)).tensors;
    if (step == "score") {
      const Tensor query = Tensor::View(DType::kFloat32, {values_.shape()[1]}, values_.data());
      return OrRaise(client_.Run(scoring_.value(), {{"candidates", keys}, {"query", query}}))
          .tensors;
    }
    OrRaise(Change(step, keys));
    return {};
  }

  absl::StatusOr<client::Change> Change(std::string_view step, const Tensor& keys) const {
    if (step == "update") return client_.Update({features_, keys, lengths_}, values_);
    if (step == "push") return client_.Update({features_, keys}, values_);
    if (step == "write") return client_.Write("t0", keys, values_);
    if (step == "delete") return client_.Delete("t0", keys);
    return Invalid("no step is named ", step);
  }

  client::Client client_;
  std::vector<client::Feature> features_;
  Tensor lengths_;
  Tensor values_;
  std::optional<client::Program> scoring_;
  std::string op_;
  std::vector<NamedTensor> inputs_;
  Attributes attributes_;
};

}  // namespace

// NOLINTBEGIN(performance-unnecessary-value-param): the macro declares `module`.
NB_MODULE(benchmark_client, module) {
  client::TuneProcess();
  nb::class_<Caller>(module, "Caller")
      .def(nb::init<const Names&, const std::string&, bool>())
      .def("use_tables", &Caller::UseTables)
      .def("use_op", &Caller::UseOp)
      .def("loop", &Caller::Time)
      .def("output", &Caller::Output);
}
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace sparseops
