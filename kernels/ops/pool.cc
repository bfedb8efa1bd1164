#include "kernels/ops/pool.h"

#include <algorithm>
#include <cmath>

namespace sparseops {
namespace {

template <typename T>
T* Resize(Buffer<std::byte>& buffer, int64_t count) {
  buffer.resize(count * sizeof(T));
  return reinterpret_cast<T*>(buffer.data());
}

bool HasLongBag(const PoolJob& job) {
  return job.bags.total() > Stream::kMaxBagLength && job.bags.Longest() > Stream::kMaxBagLength;
}

// A job's bags, split into pieces of at most kMaxBagLength rows, and a tensor for the result of
// each piece.
struct Pieces {
  Offsets rows_of_piece;
  Offsets pieces_of_bag;
  Tensor results;
};

absl::StatusOr<Pieces> SplitLongBags(Stream& stream, const PoolJob& job) {
  Buffer<int64_t> lengths;
  Buffer<int64_t> counts(job.size());
  for (int64_t bag = 0; bag < job.size(); ++bag) {
    counts[bag] = 0;
    for (int64_t left = job.bags.length(bag); left > 0; left -= Stream::kMaxBagLength) {
      lengths.push_back(std::min(left, Stream::kMaxBagLength));
      ++counts[bag];
    }
  }
  ASSIGN_OR_RETURN(Tensor results,
                   stream.Allocate(Widen(job.dtype), {std::ssize(lengths), job.dim}));
  return Pieces{Offsets::FromCounts(lengths), Offsets::FromCounts(counts), std::move(results)};
}

}  // namespace

BagSet::BagSet(const Args& args) : args_(args) {
  if (args_.pooling == Pooling::kNone) {
    offsets_ = Offsets::Uniform(std::ssize(args_.keys), 1);
    args_.bags = offsets_.bags();
  }
  const bool wide = args_.number == DType::kFloat64;
  if (args_.padding_key) wide ? RemovePadding<double>() : RemovePadding<float>();
  if (args_.pooling == Pooling::kMean || args_.pooling == Pooling::kSqrtn) {
    wide ? FindDivisors<double>() : FindDivisors<float>();
  }
}

template <typename T>
void BagSet::RemovePadding() {
  const auto* weights = static_cast<const T*>(args_.weights);
  T* kept_weights = weights != nullptr ? Resize<T>(weights_, std::ssize(args_.keys)) : nullptr;
  keys_.resize(args_.keys.size());
  Buffer<int64_t> lengths(args_.bags.size());
  int64_t kept = 0;
  for (int64_t bag = 0; bag < args_.bags.size(); ++bag) {
    const int64_t kept_before = kept;
    for (int64_t i = args_.bags.start(bag), end = args_.bags.start(bag + 1); i < end; ++i) {
      keys_[kept] = args_.keys[i];
      if (weights != nullptr) kept_weights[kept] = weights[i];
      kept += args_.keys[i] != args_.padding_key;
    }
    lengths[bag] = kept - kept_before;
  }
  keys_.resize(kept);
  offsets_ = Offsets::FromCounts(lengths);
  args_.keys = keys_;
  args_.bags = offsets_.bags();
  args_.weights = kept_weights;
}

template <typename T>
void BagSet::FindDivisors() {
  const auto* weights = static_cast<const T*>(args_.weights);
  const bool root = args_.pooling == Pooling::kSqrtn;
  T* divisors = Resize<T>(divisors_, args_.bags.size());
  for (int64_t bag = 0; bag < args_.bags.size(); ++bag) {
    auto total = static_cast<double>(args_.bags.length(bag));
    if (weights != nullptr) {
      total = 0;
      for (int64_t i = args_.bags.start(bag); i < args_.bags.start(bag + 1); ++i) {
        total += root ? double{weights[i]} * weights[i] : weights[i];
      }
    }
    divisors[bag] = static_cast<T>(root ? std::sqrt(total) : total);
  }
}

PoolJob BagSet::Forward(RowList rows, DType dtype, int64_t dim, Strided out) const {
  return {.rows = rows,
          .bags = args_.bags,
          .dtype = dtype,
          .dim = dim,
          .reduction = args_.pooling == Pooling::kMax   ? Reduction::kMax
                       : args_.pooling == Pooling::kMin ? Reduction::kMin
                                                        : Reduction::kSum,
          .weights = args_.weights,
          .divisors = divisors_.empty() ? nullptr : divisors_.data(),
          .out = out};
}

absl::Status PoolRows(Stream& stream, std::span<const PoolJob> jobs) {
  if (std::ranges::none_of(jobs, HasLongBag)) return stream.Pool(jobs);

  std::vector<PoolJob> first_pass(jobs.begin(), jobs.end());
  std::vector<PoolJob> second_pass;
  std::vector<Pieces> storage;
  for (PoolJob& job : first_pass) {
    if (!HasLongBag(job)) continue;
    ASSIGN_OR_RETURN(Pieces split, SplitLongBags(stream, job));
    const Pieces& pieces = storage.emplace_back(std::move(split));
    const Strided results = RowsOf(pieces.results);

    PoolJob& over_pieces = second_pass.emplace_back(job);
    over_pieces.rows = RowList::Consecutive(results, pieces.results.dim(0));
    over_pieces.bags = pieces.pieces_of_bag.bags();
    over_pieces.dtype = pieces.results.dtype();
    over_pieces.code_bits = 0;
    over_pieces.weights = nullptr;

    job.bags = pieces.rows_of_piece.bags();
    job.divisors = nullptr;
    job.out = results;
  }
  RETURN_IF_ERROR(stream.Pool(first_pass));
  return PoolRows(stream, second_pass);
}

}  // namespace sparseops
