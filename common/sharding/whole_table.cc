#include "common/sharding/whole_table.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "kernels/core/magnitude.h"
#include "kernels/core/unique.h"

namespace sparseops::sharding {
namespace {

// The features for which `select` is true, by the name of their table.
std::map<std::string_view, std::vector<size_t>> FeaturesByTable(
    const api::CheckedBatch& batch, absl::FunctionRef<bool(size_t feature)> select) {
  std::map<std::string_view, std::vector<size_t>> by_table;
  for (size_t f = 0; f < batch.features().size(); ++f) {
    if (select(f)) by_table[batch.features()[f].table].push_back(f);
  }
  return by_table;
}

double LearningRateOf(const api::Optimizer& optimizer) {
  const auto lr = optimizer.settings.find("lr");
  if (lr == optimizer.settings.end()) return 0;
  if (const auto* integer = std::get_if<int64_t>(&lr->second)) return static_cast<double>(*integer);
  return std::holds_alternative<double>(lr->second) ? std::get<double>(lr->second) : 0;
}

}  // namespace

absl::Status CheckDistinctKeys(const api::CheckedBatch& batch, SpecOf spec_of) {
  const auto may_exceed = [&](size_t f) {
    return batch.key_count() > spec_of(f).max_rows.value_or(INT64_MAX);
  };
  for (const auto& [table, features] : FeaturesByTable(batch, may_exceed)) {
    Buffer<int64_t> keys;
    for (const size_t f : features) {
      std::ranges::copy(batch.parts()[f].bags.keys(), std::back_inserter(keys));
    }
    const int64_t max_rows = *spec_of(features[0]).max_rows;
    if (std::ssize(keys) <= max_rows) continue;
    RETURN_IF_ERROR(
        api::InTable(table, api::CheckMaxRows(std::ssize(Unique(keys).values), max_rows)));
  }
  return absl::OkStatus();
}

absl::Status CheckOverflow(const api::CheckedBatch& batch, std::span<const BatchPart> parts,
                           const api::UpdateRequest& request, float largest_gradient,
                           SpecOf spec_of) {
  double scale = 1;
  for (const BatchPart& part : parts) {
    if (part.weights) scale = std::max<double>(scale, BoundMagnitude(part.weights->span<float>()));
  }
  const double largest_sum = largest_gradient * scale * static_cast<double>(batch.key_count());

  // Ordinary gradients are far below this bound, so they need no trial.
  const auto may_overflow = [&](size_t f) {
    const std::optional<api::Optimizer>& optimizer = spec_of(f).optimizer;
    if (!optimizer) return false;
    const double rate = request.lr.value_or(LearningRateOf(*optimizer));
    return request.in_order || !(largest_sum * std::max(rate, 1.0) < kNoOverflowGradient);
  };
  for (const auto& [table, features] : FeaturesByTable(batch, may_overflow)) {
    std::vector<BagGradients> sources;
    for (const size_t f : features) {
      sources.push_back({&batch.parts()[f].bags, batch.parts()[f].Columns(request.grads)});
    }
    ASSIGN_OR_RETURN(const auto spec, ParseSpec(spec_of(features[0])));
    RETURN_IF_ERROR(
        api::InTable(table, CheckFirstStep(*spec.optimizer, request.lr, request.in_order, spec.dim,
                                           sources, largest_sum)));
  }
  return absl::OkStatus();
}

void AddDevice(std::string& devices, const std::string& device) {
  if (devices.empty()) devices = device;
  if (devices == device) return;
  const std::set<std::string> names =
      absl::StrSplit(Cat(devices, ",", device), ',', absl::SkipEmpty());
  devices = absl::StrJoin(names, ",");
}

void AddShare(api::TableInfo& total, const api::TableInfo& share) {
  if (total.name.empty()) {
    total = share;
    return;
  }
  AddDevice(total.device, share.device);
  total.size += share.size;
  total.bytes += share.bytes;
  total.step = std::max(total.step, share.step);
  total.version = std::max(total.version, share.version);
  total.lookups += share.lookups;
  total.misses += share.misses;
  total.evictions += share.evictions;
}

}  // namespace sparseops::sharding
