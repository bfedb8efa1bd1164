#include "client/load/traffic.h"

#include "kernels/base/status.h"

namespace sparseops::load {

class Traffic::TableCaller final : public Caller {
 public:
  TableCaller(const Traffic& traffic, client::Client client, uint64_t seed)
      : traffic_(traffic),
        client_(std::move(client)),
        random_(seed),
        keys_(traffic.workload_.KeysPerCall()),
        batch_{.features = traffic.features_,
               .keys = Tensor::View(DType::kInt64, {std::ssize(keys_)}, keys_.data()),
               .lengths = traffic.lengths_} {}

  CallKind Prepare() override {
    const Workload& workload = traffic_.workload_;
    std::span<int64_t> rest = keys_;
    for (size_t i = 0; i < workload.tables.size(); ++i) {
      const Workload::Table& table = workload.tables[i];
      const std::span<int64_t> keys = rest.first(workload.batch * table.bag);
      rest = rest.subspan(keys.size());
      traffic_.samplers_[i].Fill(random_, keys);
      if (table.keys.empty()) continue;
      for (int64_t& key : keys) key = table.keys[key];
    }
    kind_ = random_.Fraction() < workload.updates ? workload.update_kind : CallKind::kLookup;
    return kind_;
  }

  absl::Status Call() override {
    if (kind_ != CallKind::kUpdate) RETURN_IF_ERROR(client_.Lookup(batch_).status());
    if (kind_ != CallKind::kLookup) return client_.Update(batch_, traffic_.grad_).status();
    return absl::OkStatus();
  }

 private:
  const Traffic& traffic_;
  client::Client client_;
  Random random_;
  std::vector<int64_t> keys_;
  client::Batch batch_;
  CallKind kind_ = CallKind::kLookup;
};

Traffic::Traffic(const Workload& workload, uint64_t seed) : workload_(workload), random_(~seed) {
  std::vector<int32_t> lengths;
  for (const Workload::Table& table : workload.tables) {
    features_.push_back({table.name});
    samplers_.emplace_back(table.rows, workload.alpha);
    lengths.insert(lengths.end(), workload.batch, static_cast<int32_t>(table.bag));
  }
  if (workload.pooled) lengths_ = Tensor::Of(std::move(lengths));
  if (workload.updates == 0) return;
  std::vector<float> grad(workload.batch * workload.SumOfDims());
  for (float& value : grad) value = static_cast<float>((random_.Fraction() - 0.5) / 50);
  grad_ = Tensor::Of(std::move(grad), {workload.batch, workload.SumOfDims()});
}

std::unique_ptr<Caller> Traffic::NewCaller(client::Client client) {
  return std::make_unique<TableCaller>(*this, std::move(client), random_.Bits());
}

}  // namespace sparseops::load
