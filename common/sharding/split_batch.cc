#include "common/sharding/split_batch.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>

#include "kernels/core/magnitude.h"
#include "kernels/core/shard.h"
#include "kernels/ops/finite.h"
#include "kernels/ops/scales.h"

namespace sparseops::client {
namespace {

static_assert(static_cast<int>(Pooling::kNone) == static_cast<int>(sparseops::Pooling::kNone));

// A part while it is being filled. Its arrays have room for all its keys.
struct Filling {
  Buffer<int64_t> keys;
  Buffer<float> weights;
  Buffer<int32_t> lengths;  // at first, where each bag ends
  int32_t keys_done = 0;
  int32_t bags_done = 0;
  int64_t last_bag = -1;
};

const float* DivisorsOf(const BagSet& set) {
  return static_cast<const float*>(set.Forward({}, DType::kFloat32, 0, {}).divisors);
}

double RateOf(const Optimizer& optimizer) {
  const auto lr = optimizer.settings.find("lr");
  if (lr == optimizer.settings.end()) return 0;
  if (const auto* whole = std::get_if<int64_t>(&lr->second)) return static_cast<double>(*whole);
  return std::holds_alternative<double>(lr->second) ? std::get<double>(lr->second) : 0;
}

template <typename Rule>
void Fold(const float* from, float* to, int64_t dim) {
  for (int64_t i = 0; i < dim; ++i) to[i] = Rule::Combine(to[i], from[i]);
}

template <typename Half>
void Round(Strided from, Strided to, int64_t rows, int64_t dim) {
  for (int64_t row = 0; row < rows; ++row) {
    std::transform(from.Row<float>(row), from.Row<float>(row) + dim, to.Row<Half>(row),
                   [](float value) { return Half(value); });
  }
}

}  // namespace

absl::StatusOr<SplitBatch> SplitBatch::Make(const Batch& batch, const Known& tables, int shards,
                                            Use use) {
  ASSIGN_OR_RETURN(FlatBatch whole,
                   FlatBatch::Check({std::ssize(batch.features), batch.keys, batch.lengths,
                                     batch.offsets, batch.weights}));
  if (whole.keys.size() > INT32_MAX) {
    return Invalid("there are ", whole.keys.size(), " keys; the limit is ", INT32_MAX);
  }
  if (use == Use::kUpdate && whole.weights) RETURN_IF_ERROR(CheckFinite("weights", *whole.weights));
  SplitBatch split(batch.features, std::move(whole), use);
  RETURN_IF_ERROR(split.Split(tables, shards));
  return split;
}

absl::StatusOr<SplitBatch> SplitBatch::For(const Known& tables) const {
  SplitBatch split(features_, whole_, use_);
  RETURN_IF_ERROR(split.Split(tables, static_cast<int>(parts_.size())));
  return split;
}

SplitBatch::Rule SplitBatch::RuleOf(size_t feature,
                                    const sparseops::LookupDefaults& defaults) const {
  const Feature& given = features_[feature];
  sparseops::LookupDefaults::Named named = {.padding_key = given.padding_key,
                                            .no_padding = given.no_padding};
  if (given.pooling) named.pooling = static_cast<sparseops::Pooling>(*given.pooling);
  return defaults.Complete(named, whole_.bagged, use_ == Use::kUpdate);
}

absl::Status SplitBatch::Split(const Known& tables, int shards) {
  rules_.reserve(features_.size());
  sets_.reserve(features_.size());
  for (int64_t f = 0; f < std::ssize(features_); ++f) {
    rules_.push_back(RuleOf(f, tables.empty() ? sparseops::LookupDefaults() : tables[f]->defaults));
    const Bags bags = whole_.BagsOf(f);
    sets_.emplace_back(BagSet::Args{.keys = whole_.KeysOf(bags),
                                    .bags = bags,
                                    .pooling = rules_[f].pooling,
                                    .weights = whole_.WeightsOf(bags),
                                    .padding_key = rules_[f].padding_key});
  }
  return Deal(shards);
}

absl::Status SplitBatch::Deal(int shards) {
  Buffer<int32_t> owners(whole_.keys.size());
  std::vector<int64_t> sizes(shards);
  int32_t* owner = owners.data();
  for (const BagSet& set : sets_) {
    for (const int64_t key : set.keys())
      ++sizes[*owner++ = static_cast<int32_t>(ShardOf(key, shards))];
  }

  const bool folded = use_ == Use::kUpdate && std::ranges::any_of(sets_, &BagSet::scaled);
  for (const BagSet& set : sets_) {
    if (folded && whole_.weights) RETURN_IF_ERROR(CheckScales(set));
  }
  const bool weighted = folded || whole_.weights;
  parts_.resize(shards);
  std::vector<Filling> fillings(shards);
  for (int shard = 0; shard < shards; ++shard) {
    fillings[shard].keys.resize(sizes[shard]);
    fillings[shard].lengths.resize(sizes[shard]);
    fillings[shard].weights.resize(weighted ? sizes[shard] : 0);
    parts_[shard].bags.resize(sizes[shard]);
  }

  owner = owners.data();
  int64_t bag_number = 0;  // over all features
  for (const BagSet& set : sets_) {
    const Bags bags = set.bags();
    const auto* weights =
        static_cast<const float*>(set.Forward({}, DType::kFloat32, 0, {}).weights);
    for (int64_t bag = 0, i = 0; bag < bags.size(); ++bag, ++bag_number) {
      // Without a branch on whether the key starts a bag, which no predictor could guess.
      for (const int64_t end = bags.start(bag + 1); i < end; ++i, ++owner) {
        Filling& to = fillings[*owner];
        if (weighted) to.weights[to.keys_done] = folded ? set.Scale<float>(bag, i) : weights[i];
        to.keys[to.keys_done++] = set.keys()[i];
        to.bags_done += std::exchange(to.last_bag, bag_number) != bag_number;
        to.lengths[to.bags_done - 1] = to.keys_done;
        parts_[*owner].bags[to.bags_done - 1] = bag;
      }
    }
    for (int shard = 0; shard < shards; ++shard) {
      parts_[shard].counts.push_back(fillings[shard].bags_done);
    }
  }

  for (int shard = 0; shard < shards; ++shard) {
    Filling& filling = fillings[shard];
    Part& part = parts_[shard];
    part.shard = shard;
    part.keys = Tensor::Of(std::move(filling.keys));
    part.bags.resize(filling.bags_done);
    std::adjacent_difference(part.counts.begin(), part.counts.end(), part.counts.begin());
    part.bags_of_features = Offsets::FromCounts(part.counts);
    if (weighted) part.weights = Tensor::Of(std::move(filling.weights));
    if (filling.bags_done == filling.keys_done) continue;
    Buffer<int32_t>& lengths = filling.lengths;
    lengths.resize(filling.bags_done);
    std::adjacent_difference(lengths.begin(), lengths.end(), lengths.begin());
    part.lengths = Tensor::Of(std::move(lengths));
  }
  return absl::OkStatus();
}

bool SplitBatch::needs_no_arithmetic() const {
  return std::ranges::all_of(sets_, [](const BagSet& set) {
    return DivisorsOf(set) == nullptr && set.bags().Longest() <= 1;
  });
}

SplitBatch::Part SplitBatch::Part::Only(const std::vector<bool>& kept) const {
  Part part = {.shard = shard};
  Buffer<int64_t> kept_keys;
  Buffer<int32_t> kept_lengths;
  Buffer<float> kept_weights;
  for (int64_t f = 0, bag = 0, key = 0; f < std::ssize(counts); ++f) {
    if (kept[f]) part.counts.push_back(counts[f]);
    for (const int64_t last_bag = bag + counts[f]; bag < last_bag; ++bag) {
      const int32_t length = lengths ? lengths->span<int32_t>()[bag] : 1;
      if (kept[f]) kept_lengths.push_back(length);
      for (const int64_t last_key = key + length; key < last_key; ++key) {
        if (kept[f]) kept_keys.push_back(keys.span<int64_t>()[key]);
        if (kept[f] && weights) kept_weights.push_back(weights->span<float>()[key]);
      }
    }
  }
  part.keys = Tensor::Of(std::move(kept_keys));
  part.lengths = Tensor::Of(std::move(kept_lengths));
  if (weights) part.weights = Tensor::Of(std::move(kept_weights));
  return part;
}

absl::Status SplitBatch::CheckKeys(const Known& tables) const {
  for (int64_t f = 0; f < std::ssize(features_); ++f) {
    if (!tables[f]->spec.rows) continue;
    const Bags bags = whole_.BagsOf(f);
    const absl::Status status = CheckIndices({"keys", bags.origin()}, whole_.KeysOf(bags),
                                             *tables[f]->spec.rows, rules_[f].padding_key);
    if (!status.ok()) return Within(Cat("table ", Quoted(features_[f].table)), status);
  }
  return absl::OkStatus();
}

absl::Status SplitBatch::CheckSteps(const Known& tables, const Tensors& grads, float largest,
                                    std::optional<double> lr, bool in_order) const {
  double scale = 1;
  for (const Part& part : parts_) {
    if (part.weights) scale = std::max<double>(scale, BoundMagnitude(part.weights->span<float>()));
  }
  const double sum = largest * scale * static_cast<double>(whole_.keys.size());

  std::map<std::string_view, std::pair<const TableSpec*, std::vector<BagGradients>>> at_risk;
  for (int64_t f = 0, column = 0; f < std::ssize(sets_); column += tables[f++]->spec.dim) {
    const std::optional<Optimizer>& optimizer = tables[f]->spec.optimizer;
    if (!optimizer) continue;
    const double rate = lr.value_or(RateOf(*optimizer));
    if (!in_order && sum * std::max(rate, 1.0) < kSafeGradient) continue;
    auto& [spec, sources] = at_risk[features_[f].table];
    spec = &tables[f]->spec;
    sources.push_back({&sets_[f], Columns(grads, f, column)});
  }
  for (const auto& [table, entry] : at_risk) {
    const auto& [spec, sources] = entry;
    ASSIGN_OR_RETURN(const auto optimizer,
                     sparseops::Optimizer::Make(spec->optimizer->name, spec->optimizer->settings));
    RETURN_IF_ERROR(Within(Cat("table ", Quoted(table)),
                           CheckFirstStep(optimizer, lr, in_order, spec->dim, sources, sum)));
  }
  return absl::OkStatus();
}

std::vector<Shape> SplitBatch::OutputShapes(std::span<const int64_t> dims) const {
  if (side_by_side_) return {{sets_[0].bags().size(), std::reduce(dims.begin(), dims.end())}};
  std::vector<Shape> shapes;
  shapes.reserve(sets_.size());
  for (size_t f = 0; f < sets_.size(); ++f) shapes.push_back({sets_[f].bags().size(), dims[f]});
  return shapes;
}

Strided SplitBatch::Columns(const Tensors& outputs, int64_t feature, int64_t column) const {
  if (!side_by_side_) return RowsOf(outputs[feature]);
  return RowsOf(outputs[0]).Shifted(column * SizeOf(outputs[0].dtype()));
}

// `out` has the dtype of `pooled`.
void SplitBatch::Reduce(std::span<const Pooled> pooled, int64_t feature, Strided out) const {
  const BagSet& set = sets_[feature];
  const int64_t dim = pooled[0].outputs[feature].dim(1);
  const int64_t bytes = RowsOf(pooled[0].outputs[feature]).stride;
  const bool is_max = rules_[feature].pooling == sparseops::Pooling::kMax;
  std::vector<uint8_t> begun(set.bags().size());
  for (const auto& [part, outputs] : pooled) {
    const Strided rows = RowsOf(outputs[feature]);
    int64_t row = 0;
    for (const int64_t bag : part->BagsOf(feature)) {
      if (std::exchange(begun[bag], 1) == 0) {
        std::memcpy(out.Row<void>(bag), rows.Row<void>(row++), bytes);
      } else if (is_max) {
        Fold<scalar::MaxRule>(rows.Row<float>(row++), out.Row<float>(bag), dim);
      } else {
        Fold<scalar::SumRule>(rows.Row<float>(row++), out.Row<float>(bag), dim);
      }
    }
  }
  const float* divisors = DivisorsOf(set);
  for (int64_t bag = 0; bag < set.bags().size(); ++bag) {
    const float divisor = divisors != nullptr ? divisors[bag] : 1;
    if (begun[bag] == 0 || divisor == 0) {
      std::memset(out.Row<void>(bag), 0, bytes);
    } else if (divisor != 1) {
      for (float& value : std::span(out.Row<float>(bag), dim)) value /= divisor;
    }
  }
}

void SplitBatch::Combine(std::span<const Pooled> pooled, const Tensors& outputs) const {
  const DType dtype = outputs[0].dtype();
  Buffer<float> wide;
  for (int64_t f = 0, column = 0; f < std::ssize(sets_); ++f) {
    const Tensor& sample = pooled[0].outputs[f];
    const int64_t dim = sample.dim(1);
    const Strided out = Columns(outputs, f, std::exchange(column, column + dim));
    if (sample.dtype() == dtype) {
      Reduce(pooled, f, out);
      continue;
    }
    const int64_t bags = sets_[f].bags().size();
    wide.resize(bags * dim);
    const Strided sums = Strided::Over(wide.data(), RowsOf(sample).stride);
    Reduce(pooled, f, sums);
    (dtype == DType::kFloat16 ? Round<Float16> : Round<BFloat16>)(sums, out, bags, dim);
  }
}

absl::StatusOr<Tensors> SplitBatch::GradientsOf(const Part& part, const Tensors& grads,
                                                std::span<const int64_t> dims) const {
  Tensors taken;
  for (int64_t f = 0, column = 0; f < std::ssize(sets_); column += dims[f++]) {
    const std::span<const int64_t> bags = part.BagsOf(f);
    ASSIGN_OR_RETURN(taken.emplace_back(),
                     Tensor::Allocate(DType::kFloat32, {std::ssize(bags), dims[f]}));
    const Strided from = Columns(grads, f, column);
    const Strided to = RowsOf(taken.back());
    for (int64_t i = 0; i < std::ssize(bags); ++i) {
      std::memcpy(to.Row<void>(i), from.Row<void>(bags[i]), to.stride);
    }
  }
  return taken;
}

}  // namespace sparseops::client
