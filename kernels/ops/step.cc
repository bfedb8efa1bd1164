#include "kernels/ops/step.h"

#include <algorithm>

#include "kernels/core/unique.h"

namespace sparseops {

absl::StatusOr<GradientGroups> GradientGroups::Collect(std::span<const BagGradients> sources) {
  std::span<const int64_t> keys = sources.front().bags->keys();
  Buffer<int64_t> joined;
  if (sources.size() > 1) {
    for (const BagGradients& source : sources) {
      joined.insert(joined.end(), source.bags->keys().begin(), source.bags->keys().end());
    }
    keys = joined;
  }
  if (std::ssize(keys) > kMaxUniqueKeys) {
    return Invalid("there are ", keys.size(), " keys; the limit is ", kMaxUniqueKeys);
  }
  UniqueKeys unique = Unique(keys);

  GradientGroups groups;
  groups.keys_ = std::move(unique.values);
  groups.offsets_ = Offsets::FromCounts(unique.counts);
  Buffer<int64_t>& next_place = unique.counts;
  std::copy_n(groups.groups().offsets().begin(), next_place.size(), next_place.begin());
  if (sources.front().bags->number() == DType::kFloat64) {
    groups.Place<double>(sources, unique.inverse, next_place);
  } else {
    groups.Place<float>(sources, unique.inverse, next_place);
  }
  return groups;
}

template <typename T>
void GradientGroups::Place(std::span<const BagGradients> sources,
                           std::span<const uint32_t> group_of_key, std::span<int64_t> next_place) {
  const bool scaled =
      std::ranges::any_of(sources, [](const auto& source) { return source.bags->scaled(); });
  addresses_.resize(group_of_key.size());
  if (scaled) scales_.resize(group_of_key.size() * sizeof(T));
  int64_t* addresses = addresses_.data();
  auto* scales = reinterpret_cast<T*>(scales_.data());
  const uint32_t* group = group_of_key.data();
  for (const BagGradients source : sources) {
    const Bags bags = source.bags->bags();
    for (int64_t bag = 0, i = 0; bag < bags.size(); ++bag) {
      for (const int64_t end = bags.start(bag + 1); i < end; ++i) {
        const int64_t place = next_place[*group++]++;
        addresses[place] = source.gradients.Address(bag);
        if (scaled) scales[place] = source.bags->Scale<T>(bag, i);
      }
    }
  }
}

absl::Status StepRows(Stream& stream, std::span<const StepJob> jobs) {
  // Where a key is very frequent, its gradients are summed beforehand, as a long bag is.
  std::vector<StepJob> steps(jobs.begin(), jobs.end());
  std::vector<PoolJob> sums;
  std::vector<std::pair<Tensor, Offsets>> storage;
  for (StepJob& job : steps) {
    const int64_t repeats = job.gradients.size() - job.size();
    if (job.in_order || repeats < Stream::kMaxBagLength ||
        job.groups.Longest() <= Stream::kMaxBagLength) {
      continue;
    }
    ASSIGN_OR_RETURN(Tensor summed, stream.Allocate(job.dtype, {job.size(), job.dim}));
    sums.push_back({.rows = job.gradients,
                    .bags = job.groups,
                    .dtype = job.dtype,
                    .dim = job.dim,
                    .weights = job.scales,
                    .out = RowsOf(summed)});
    job.gradients = RowList::Consecutive(RowsOf(summed), job.size());
    job.groups = storage.emplace_back(summed, Offsets::Uniform(job.size(), 1)).second.bags();
    job.scales = nullptr;
  }
  RETURN_IF_ERROR(PoolRows(stream, sums));
  return stream.Step(steps);
}

}  // namespace sparseops
