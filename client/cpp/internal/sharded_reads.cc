// Lookups and reads over shards. Each shard that has some of the keys gets its part, and the client
// combines their replies.
#include <algorithm>

#include "client/cpp/internal/encoding.h"
#include "client/cpp/internal/fan_out.h"
#include "client/cpp/internal/retries.h"
#include "client/cpp/internal/sharded.h"
#include "client/cpp/internal/sharded_batch.h"
#include "client/cpp/internal/survey.h"
#include "common/sharding/whole_table.h"

namespace sparseops::client::sharded {
namespace {

// The state of one lookup or read. Its plan keeps it alive.
class Gatherer : public std::enable_shared_from_this<Gatherer> {
 public:
  // Makes a shard's request from its part of the batch, and the dtype that it is to reply in.
  using MakeRequest = std::function<Encoded(const Batch& part, DType dtype)>;

  struct Call {
    Rpc rpc;
    std::shared_ptr<ShardedBatch> batch;
    MakeRequest make_request;
    DType dtype = DType::kFloat32;
    std::optional<Tensor> out;
  };

  Gatherer(const PlanContext& context, Call call)
      : cluster_(context.cluster), retry_(context.retry), call_(std::move(call)) {}

  Plan<Outputs> Start() {
    // Replicas need no survey, because their replies say all that the client must check.
    if (batch().tables().empty() && !cluster_.replicated()) return Resurvey(absl::OkStatus());
    return Send();
  }

 private:
  ShardedBatch& batch() const { return *call_.batch; }
  std::string_view call_name() const { return InfoOf(call_.rpc).name; }

  Plan<Outputs> Send() {
    const std::span<const sharding::BatchPart> parts = batch().parts();
    asked_.clear();
    for (int shard = 0; shard < cluster_.shards(); ++shard) {
      if (parts[shard].keys.size() > 0) asked_.push_back(shard);
    }
    // Even without keys one shard is asked, since only a reply gives the tables' dims and versions.
    if (asked_.empty()) asked_.push_back(cluster_.AnyShard());

    shard_dtype_ = sharding::DTypeForShards(batch().checked(), call_.dtype);
    std::vector<Feature> features = sharding::FeaturesForShards(batch().checked());
    round_.requests.clear();
    for (const int shard : asked_) {
      // The replicas of one shard have different tags, so nothing can be expected of them.
      for (size_t f = 0; f < features.size() && !cluster_.replicated(); ++f) {
        features[f].expected = batch().tables()[f]->ExpectationFor(shard);
      }
      ASSIGN_OR_RETURN(auto message,
                       call_.make_request(parts[shard].ToBatch(features), shard_dtype_));
      round_.requests.push_back({shard, std::move(message)});
    }
    return Resend();
  }

  Plan<Outputs> Resend() {
    return {round_,
            [self = shared_from_this()](const Replies& replies) { return self->Finish(replies); }};
  }

  // Surveys the tables, and sends the call for them. `refusal` is the shards' answer to the last
  // round, or OK. It is the call's error if the tables turn out to be as they were cached.
  Plan<Outputs> Resurvey(const absl::Status& refusal) {
    return SurveyTables(cluster_, batch().features(), Disagreement::kSettings,
                        Disagreement::kSettings)
        .Then<Outputs>([self = shared_from_this(), refusal](const auto& tables) {
          return self->AfterSurvey(tables, refusal);
        });
  }

  Plan<Outputs> AfterSurvey(const absl::StatusOr<CachedTables>& tables,
                            const absl::Status& refusal) {
    if (!refusal.ok() && IsOutcomeUnknown(tables.status())) return refusal;
    RETURN_IF_ERROR(Within(call_name(), tables.status()));
    const bool refusal_stands = !refusal.ok() && WouldSendTheSame(*tables);
    RETURN_IF_ERROR(Within(call_name(), batch().SplitFor(*tables)));
    // This error is better than a shard's, which knows only where a bad key is in its own part.
    RETURN_IF_ERROR(Within(call_name(), batch().CheckKeys()));
    return refusal_stands ? refusal : Send();
  }

  bool WouldSendTheSame(const CachedTables& tables) const {
    for (size_t f = 0; f < tables.size(); ++f) {
      if (!batch().checked().Matches(f, tables[f]->defaults)) return false;
    }
    return cluster_.replicated() || std::ranges::all_of(asked_, [&](int shard) {
             return HaveSameTags(batch().tables(), tables, shard);
           });
  }

  Plan<Outputs> Fail(const absl::Status& status) {
    if (absl::IsDeadlineExceeded(status) && !disagreement_.ok()) return disagreement_;
    const bool may_be_stale = absl::IsInvalidArgument(status) || absl::IsNotFound(status) ||
                              absl::IsFailedPrecondition(status);
    return may_be_stale ? Resurvey(status) : status;
  }

  void BackOff() {
    using std::chrono::milliseconds;
    round_.delay = std::clamp(2 * round_.delay, milliseconds(5), milliseconds(400));
  }

  // Shards reload a file one after the other, so their versions may soon agree again.
  Plan<Outputs> WaitForSameVersion(const std::string& table, int shard, int other) {
    disagreement_ = absl::UnavailableError(Cat(call_name(), ": shards ", shard, " and ", other,
                                               " hold different versions of table ", Quoted(table),
                                               "; reload the same file on every shard"));
    if (!retry_) return disagreement_;
    BackOff();
    return Resend();
  }

  // Replicas check no tags, so the client checks that it split the batch for the defaults that they
  // report.
  absl::StatusOr<bool> MatchesDefaults(const api::Reply& reply) const {
    for (size_t f = 0; cluster_.replicated() && f < reply.versions.size(); ++f) {
      ParsedDefaults defaults;
      if (f < reply.defaults.size()) {
        ASSIGN_OR_RETURN(defaults, ParseDefaults(reply.defaults[f]));
      }
      if (!batch().checked().Matches(f, defaults)) return false;
    }
    return true;
  }

  // While replicas reload, the old defaults and the new may come in turns. If every round began
  // with a survey, it could always survey one replica and then call the other. So every second one
  // does not.
  Plan<Outputs> RetryForDefaults() {
    if (++wrong_defaults_ > 1) BackOff();
    return wrong_defaults_ % 2 == 0 ? Resend() : Resurvey(absl::OkStatus());
  }

  absl::Status CheckReply(int shard, const api::Reply& reply) const {
    RETURN_IF_ERROR(CheckReplicable(cluster_, reply.read_only));
    const size_t features = reply.tensors.size();
    bool fits = reply.origins.size() == features && reply.versions.size() == features;
    for (size_t f = 0; f < features; ++f) {
      const Tensor& rows = reply.tensors[f].tensor;
      fits = fits && rows.dtype() == shard_dtype_ && rows.rank() == 2 &&
             rows.dim(0) == batch().parts()[shard].bag_counts[f];
    }
    if (fits) return absl::OkStatus();
    return absl::InternalError(Cat("the reply of shard ", shard, " does not fit its request"));
  }

  Plan<Outputs> Finish(const Replies& replies) {
    std::vector<ShardStatus> statuses;
    for (size_t i = 0; i < replies.size(); ++i)
      statuses.push_back({asked_[i], replies[i].status()});
    if (const absl::Status status = FirstFailure(statuses, cluster_.shards()); !status.ok()) {
      return Fail(status);
    }

    const std::span<const Feature> features = batch().features();
    Outputs result = {.versions = std::vector<int64_t>(features.size())};
    std::vector<sharding::PartialOutputs> partials;
    std::vector<int64_t> dims(features.size());  // as the first reply has them
    std::vector<uint64_t> origins;               // likewise
    for (size_t i = 0; i < replies.size(); ++i) {
      ASSIGN_OR_RETURN(api::Reply reply, DecodeResult(*replies[i], features.size()));
      RETURN_IF_ERROR(CheckReply(asked_[i], reply));
      if (i == 0) origins = reply.origins;
      for (size_t f = 0; f < features.size(); ++f) {
        const int64_t dim = reply.tensors[f].tensor.dim(1);
        if (i == 0) dims[f] = dim;
        if (reply.origins[f] != origins[f] || dim != dims[f]) {
          return WaitForSameVersion(features[f].table, asked_[0], asked_[i]);
        }
        result.versions[f] = std::max(result.versions[f], reply.versions[f]);
      }
      ASSIGN_OR_RETURN(const bool matches, MatchesDefaults(reply));
      if (!matches) return RetryForDefaults();
      sharding::AddDevice(result.device, reply.device);
      partials.push_back({&batch().parts()[asked_[i]], std::move(reply.tensors)});
    }

    api::CheckedBatch& checked = batch().checked();
    checked.SetDims(dims);
    for (const Shape& shape : checked.output_shapes()) {
      if (call_.out) RETURN_IF_ERROR(CheckShape("lookup: out", *call_.out, shape));
      ASSIGN_OR_RETURN(result.tensors.emplace_back(),
                       call_.out ? *call_.out : Tensor::Allocate(call_.dtype, shape));
    }
    sharding::Combine(checked, partials, result.tensors);
    return result;
  }

  const Cluster& cluster_;
  const bool retry_;
  const Call call_;
  Round round_ = {call_.rpc};
  std::vector<int> asked_;  // the shards of that round
  DType shard_dtype_ = DType::kFloat32;
  int wrong_defaults_ = 0;
  absl::Status disagreement_;  // the error to give if the shards' versions differ until the timeout
};

}  // namespace

Plan<Outputs> Lookup(const PlanContext& context, const api::LookupRequest& request,
                     const std::optional<Tensor>& out) {
  ASSIGN_OR_RETURN(auto batch, Within("lookup", ShardedBatch::Make(context, request.batch,
                                                                   ShardedBatch::Use::kLookup)));
  RETURN_IF_ERROR(Within("lookup", api::CheckLookupDType(request.dtype)));
  const auto make_request = [context, missing = request.missing](const Batch& part, DType dtype) {
    return EncodeRequest<v1::LookupRequest>(context, api::LookupRequest{part, missing, dtype});
  };
  Gatherer::Call call = {Rpc::kLookup, std::move(batch), make_request, request.dtype, out};
  return std::make_shared<Gatherer>(context, std::move(call))->Start();
}

Plan<Outputs> Read(const PlanContext& context, const api::RowsRequest& request) {
  ASSIGN_OR_RETURN(auto batch, ShardedBatch::OfKeys(context, Rpc::kRead, request));
  const auto make_request = [context, own = request](const Batch& part, DType /*dtype*/) mutable {
    own.keys = part.keys;
    own.expected = part.features[0].expected;
    return EncodeRequest<v1::ReadRequest>(context, own);
  };
  Gatherer::Call call = {Rpc::kRead, std::move(batch), make_request};
  return std::make_shared<Gatherer>(context, std::move(call))->Start();
}

}  // namespace sparseops::client::sharded
