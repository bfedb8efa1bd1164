#include "kernels/ops/step.h"

#include <algorithm>

#include "kernels/core/unique.h"

namespace sparseops {
namespace {

bool HasLongGroup(const StepJob& job) {
  const int64_t repeats = job.gradients.size() - job.size();
  return !job.in_order && repeats >= Stream::kMaxBagLength &&
         job.groups.Longest() > Stream::kMaxBagLength;
}

// The addresses and scales of some of a job's gradients, divided into groups.
struct GradientList {
  Buffer<int64_t> addresses;
  Buffer<std::byte> scales;
  Offsets offsets;

  RowList rows() const { return RowList::At(addresses); }
  const void* scales_or_null() const { return scales.empty() ? nullptr : scales.data(); }

  void Append(const StepJob& job, int64_t first, int64_t last) {
    const size_t before = addresses.size();
    addresses.resize(before + last - first);
    const RowList gradients = job.gradients;
    int64_t* to = addresses.data() + before;
    for (int64_t i = first; i < last; ++i) *to++ = gradients.layout().Address(gradients.id(i));
    if (job.scales == nullptr) return;
    AppendScales(AdvanceOrNull(job.scales, job.dtype, first), (last - first) * SizeOf(job.dtype));
  }

  void AppendUnscaled(const StepJob& job, int64_t address) {
    addresses.push_back(address);
    if (job.scales == nullptr) return;
    const auto append = [this](auto one) { AppendScales(&one, sizeof(one)); };
    job.dtype == DType::kFloat64 ? append(1.0) : append(1.0f);
  }

  void AppendScales(const void* from, size_t bytes) {
    scales.resize(scales.size() + bytes);
    std::copy_n(static_cast<const std::byte*>(from), bytes, scales.end() - bytes);
  }
};

// The gradients of a very frequent key form a long group, which is summed beforehand by PoolRows.
// In `short_groups`, that sum takes the place of the group's gradients.
struct SplitGroups {
  GradientList long_groups;
  GradientList short_groups;
  Tensor sums;
};

absl::StatusOr<SplitGroups> SplitLongGroups(Stream& stream, const StepJob& job) {
  Buffer<int64_t> short_lengths(job.size());
  Buffer<int64_t> long_lengths;
  Buffer<int64_t> long_rows;
  for (int64_t row = 0; row < job.size(); ++row) {
    short_lengths[row] = job.groups.length(row);
    if (short_lengths[row] <= Stream::kMaxBagLength) continue;
    long_lengths.push_back(std::exchange(short_lengths[row], 1));
    long_rows.push_back(row);
  }
  SplitGroups split = {.long_groups = {.offsets = Offsets::FromCounts(long_lengths)},
                       .short_groups = {.offsets = Offsets::FromCounts(short_lengths)}};
  ASSIGN_OR_RETURN(split.sums, stream.Allocate(job.dtype, {std::ssize(long_rows), job.dim}));
  split.long_groups.addresses.reserve(split.long_groups.offsets.bags().total());
  split.short_groups.addresses.reserve(split.short_groups.offsets.bags().total());
  int64_t done = 0;
  for (size_t i = 0; i < long_rows.size(); ++i) {
    const int64_t start = job.groups.start(long_rows[i]);
    split.short_groups.Append(job, done, start);
    split.short_groups.AppendUnscaled(job, RowsOf(split.sums).Address(i));
    done = start + long_lengths[i];
    split.long_groups.Append(job, start, done);
  }
  split.short_groups.Append(job, done, job.gradients.size());
  return split;
}

}  // namespace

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
  ASSIGN_OR_RETURN(UniqueKeys unique, TryUnique(keys));

  GradientGroups groups;
  groups.keys_ = std::move(unique.values);
  groups.offsets_ = Offsets::FromCounts(unique.counts);
  Buffer<int64_t>& next_position = unique.counts;
  std::copy_n(groups.groups().offsets().begin(), next_position.size(), next_position.begin());
  if (sources.front().bags->number() == DType::kFloat64) {
    groups.Place<double>(sources, unique.inverse, next_position);
  } else {
    groups.Place<float>(sources, unique.inverse, next_position);
  }
  return groups;
}

template <typename T>
void GradientGroups::Place(std::span<const BagGradients> sources,
                           std::span<const uint32_t> group_of_key,
                           std::span<int64_t> next_position) {
  const bool scaled =
      std::ranges::any_of(sources, [](const auto& source) { return source.bags->scaled(); });
  addresses_.resize(group_of_key.size());
  if (scaled) scales_.resize(group_of_key.size() * sizeof(T));
  int64_t* addresses = addresses_.data();
  auto* scales = reinterpret_cast<T*>(scales_.data());
  const uint32_t* group = group_of_key.data();
  const uint32_t* const last = group + group_of_key.size();
  constexpr int64_t kAhead = 32;
  for (const BagGradients source : sources) {
    const Bags bags = source.bags->bags();
    for (int64_t bag = 0, i = 0; bag < bags.size(); ++bag) {
      for (const int64_t end = bags.start(bag + 1); i < end; ++i) {
        if (last - group > kAhead) __builtin_prefetch(&next_position[group[kAhead]]);
        const int64_t position = next_position[*group++]++;
        addresses[position] = source.gradients.Address(bag);
        if (scaled) scales[position] = source.bags->Scale<T>(bag, i);
      }
    }
  }
}

int64_t StepScratchBytes(Bags groups, int64_t dim) {
  const int64_t most_long_groups = (groups.total() - groups.size()) / Stream::kMaxBagLength;
  if (most_long_groups == 0) return 0;
  // Each gradient has an address and a scale, and each group a length and an offset. A long group
  // has a sum, and so has each of its pieces.
  return 16 * (groups.total() + groups.size()) + 4 * most_long_groups * (4 * dim + 32);
}

absl::Status StepRows(Stream& stream, std::span<const StepJob> jobs) {
  std::vector<StepJob> steps(jobs.begin(), jobs.end());
  std::vector<PoolJob> sums;
  std::vector<SplitGroups> storage;
  for (StepJob& job : steps) {
    if (!HasLongGroup(job)) continue;
    ASSIGN_OR_RETURN(SplitGroups made, SplitLongGroups(stream, job));
    const SplitGroups& split = storage.emplace_back(std::move(made));
    sums.push_back({.rows = split.long_groups.rows(),
                    .bags = split.long_groups.offsets.bags(),
                    .dtype = job.dtype,
                    .dim = job.dim,
                    .weights = split.long_groups.scales_or_null(),
                    .out = RowsOf(split.sums)});
    job.gradients = split.short_groups.rows();
    job.groups = split.short_groups.offsets.bags();
    job.scales = split.short_groups.scales_or_null();
  }
  RETURN_IF_ERROR(PoolRows(stream, sums));
  return stream.Step(steps);
}

}  // namespace sparseops
