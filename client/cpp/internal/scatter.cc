#include "client/cpp/internal/scatter.h"

#include <algorithm>

#include "client/cpp/internal/fan_out.h"
#include "client/cpp/internal/retries.h"

namespace sparseops::client {
namespace {

// By the time that a change finds a shard gone, it may have reached the others. So after a pause
// that is long enough for a shard to restart, the client first checks that all are still there. A
// busy trainer never pauses for this long.
constexpr std::chrono::milliseconds kMaxSilence(20);

bool IsOk(const absl::Status& status) { return status.ok(); }
bool IsError(const absl::Status& status) { return !status.ok(); }
bool IsStaleTable(const absl::Status& status) {
  return absl::IsNotFound(status) || absl::IsFailedPrecondition(status);
}

// The state of one change. Its plan keeps it alive.
class Scatterer : public std::enable_shared_from_this<Scatterer> {
 public:
  Scatterer(const PlanContext& context, ScatteredChange change)
      : context_(context), change_(std::move(change)), replies_(cluster_.shards()) {}

  Plan<Replies> Start() {
    const CachedTables tables = cluster_.tables().Get(change_.features, Disagreement::kNone);
    // A refusal may only be due to an out-of-date cache, so it counts only after a survey.
    if (tables.empty() || !change_.check(tables).ok()) return Resurvey();
    const auto answered = [](const auto& table) { return table->last_answered.get(); };
    const auto oldest = std::ranges::min_element(tables, {}, answered);
    if (Clock::now() - Clock::time_point(Clock::duration(answered(*oldest))) > kMaxSilence) {
      return Probe(oldest - tables.begin(), tables);
    }
    checked_ = current_ = tables;
    return Send();
  }

 private:
  bool is_alteration() const { return change_.rpc == Rpc::kAlterTable; }
  bool HasApplied(int shard) const { return replies_[shard] && replies_[shard]->ok(); }

  bool AnyReply(bool (*predicate)(const absl::Status&)) const {
    return std::ranges::any_of(
        replies_, [&](const auto& reply) { return reply && predicate(reply->status()); });
  }

  // Reads no keys from a feature's table, to see that no shard has gone or been restarted.
  Plan<Replies> Probe(size_t feature, const CachedTables& tables) {
    api::RowsRequest request = {change_.features[feature].table, Tensor::Of<int64_t>({})};
    Round round = {Rpc::kRead};
    for (int shard = 0; shard < cluster_.shards(); ++shard) {
      request.expected = tables[feature]->ExpectationFor(shard);
      ASSIGN_OR_RETURN(auto message, EncodeRequest<v1::ReadRequest>(context_, request));
      round.requests.push_back({shard, std::move(message)});
    }
    return {std::move(round),
            [self = shared_from_this(), tables](const Replies& replies) -> Plan<Replies> {
              const absl::Status status = CheckAnswered(replies);
              if (IsOutcomeUnknown(status)) return self->GiveUp(status);
              if (!status.ok()) return self->Resurvey();
              self->checked_ = self->current_ = tables;
              return self->Send();
            }};
  }

  Plan<Replies> Resurvey() {
    // An alteration must go ahead when the settings differ, as it is how they come to agree again.
    const Disagreement allowed = is_alteration() ? Disagreement::kSettings : Disagreement::kFiles;
    return SurveyTables(cluster_, change_.features, Disagreement::kFiles, allowed)
        .Then<Replies>([self = shared_from_this()](const absl::StatusOr<CachedTables>& tables) {
          return self->AfterSurvey(tables);
        });
  }

  Plan<Replies> AfterSurvey(const absl::StatusOr<CachedTables>& tables) {
    if (!tables.ok()) {
      const bool has_sent = !current_.empty();
      return GiveUp(has_sent && IsOutcomeUnknown(tables.status()) ? absl::OkStatus()
                                                                  : tables.status());
    }
    // A shard whose tables are as they were expected had some other reason to fail.
    for (int shard = 0; shard < cluster_.shards(); ++shard) {
      const bool failed = replies_[shard] && !replies_[shard]->ok();
      if (failed && HaveSameTags(current_, *tables, shard)) return GiveUp(absl::OkStatus());
    }
    current_ = *tables;
    any_name_ = false;

    const auto origin = [](const auto& table) { return table->origin; };
    if (!AnyReply(IsOk)) {
      // The change can start afresh, unless a silent shard may have applied it to an older table.
      if (AnyReply(IsOutcomeUnknown) &&
          !std::ranges::equal(checked_, current_, {}, origin, origin)) {
        return GiveUp(absl::OkStatus());
      }
      checked_ = current_;
      if (const absl::Status status = change_.check(checked_); !status.ok()) return GiveUp(status);
    } else if (std::ranges::equal(checked_, current_, std::not_equal_to(), origin, origin)) {
      // Every table has been replaced since, so nothing is left for the other shards to apply.
      const auto applied =
          *std::ranges::find_if(replies_, [](const auto& reply) { return reply && reply->ok(); });
      return Replies(cluster_.shards(), *applied);
    }
    return Send();
  }

  // Sends the change to the shards that have not applied it yet.
  Plan<Replies> Send() {
    // An alteration goes to shard 0 first, which so puts concurrent alterations in one order.
    const int shards = is_alteration() && !HasApplied(0) ? 1 : cluster_.shards();
    Round round = {change_.rpc};
    std::vector<int> asked;
    for (int shard = 0; shard < shards; ++shard) {
      if (HasApplied(shard)) continue;
      Encoded request = change_.make_request({shard, checked_, current_, any_name_});
      if (!request.ok()) return GiveUp(request.status());
      round.requests.push_back({shard, *std::move(request)});
      asked.push_back(shard);
    }
    return {std::move(round), [self = shared_from_this(), asked](const Replies& replies) {
              for (size_t i = 0; i < asked.size(); ++i) self->SetReply(asked[i], replies[i]);
              return self->Finish();
            }};
  }

  void SetReply(int shard, const absl::StatusOr<Message>& reply) {
    auto& last = replies_[shard];
    // A refusal of this attempt does not show that an earlier one was not applied.
    if (last && IsOutcomeUnknown(last->status()) && !reply.ok()) {
      last = absl::UnavailableError(
          Cat("the change may have been applied; its repeat failed: ", reply.status().message()));
    } else {
      last = reply;
    }
  }

  Plan<Replies> Finish() {
    if (AnyReply(IsError)) {
      if (any_name_ || !AnyReply(IsOk) || !AnyReply(IsStaleTable) || AnyReply(IsOutcomeUnknown)) {
        return Resurvey();
      }
      // A renaming may have reached some shards ahead of the change. They can find the tables by
      // their tags.
      any_name_ = true;
      return Send();
    }
    // Other alterations wait only while the shards' settings differ. If this one changed nothing on
    // shard 0, they would not wait for it, and it could undo one of them on the other shards.
    if (is_alteration() && AlteredNothing()) return Replies();
    Replies replies;
    for (const auto& reply : replies_) {
      if (!reply) return Send();
      replies.push_back(*reply);
    }
    if (!is_alteration() && !any_name_) RETURN_IF_ERROR(ConfirmChanges(replies));
    return replies;
  }

  // Whether only shard 0 has been asked, and it and the others had these settings already.
  bool AlteredNothing() const {
    if (replies_[1] || current_[0]->disagreement > Disagreement::kFiles) return false;
    const absl::StatusOr<TableInfo> info = DecodeAs<v1::TableInfo>(**replies_[0]);
    return info.ok() && info->share.unaltered;
  }

  // Notes in the cache how many changes every shard has now had.
  absl::Status ConfirmChanges(const Replies& replies) const {
    std::vector<int64_t> fewest(checked_.size(), INT64_MAX);
    for (const auto& message : replies) {
      ASSIGN_OR_RETURN(const api::Reply reply, DecodeResult(*message));
      if (reply.changes.size() != fewest.size()) return absl::OkStatus();  // a table was replaced
      for (size_t f = 0; f < fewest.size(); ++f) fewest[f] = std::min(fewest[f], reply.changes[f]);
    }
    const int64_t now = Clock::now().time_since_epoch().count();
    for (size_t f = 0; f < fewest.size(); ++f) {
      current_[f]->confirmed.Raise(fewest[f]);
      current_[f]->last_answered.Raise(now);
    }
    return absl::OkStatus();
  }

  // Returns the error of a change that goes no further. `cause` is OK if a shard's reply says why.
  absl::Status GiveUp(const absl::Status& cause) const {
    std::vector<ShardStatus> failures;
    std::vector<int> applied;
    for (int shard = 0; shard < cluster_.shards(); ++shard) {
      if (HasApplied(shard)) {
        applied.push_back(shard);
      } else if (replies_[shard]) {
        failures.push_back({shard, replies_[shard]->status()});
      }
    }
    absl::Status status = FirstFailure(failures, cluster_.shards());
    if (status.ok() || (!cause.ok() && !IsOutcomeUnknown(status))) {
      status = Within(InfoOf(change_.rpc).name, cause);
    } else if (absl::IsFailedPrecondition(cause)) {
      status = {status.code(), Cat(status.message(), "; and ", cause.message())};
    }
    return PartlyApplied(status, applied, cluster_.shards());
  }

  const PlanContext context_;
  const Cluster& cluster_ = context_.cluster;
  const ScatteredChange change_;
  CachedTables checked_;
  CachedTables current_;
  bool any_name_ = false;                                        // as in Expectation
  std::vector<std::optional<absl::StatusOr<Message>>> replies_;  // the latest of each shard
};

}  // namespace

Plan<Replies> Scatter(const PlanContext& context, ScatteredChange change) {
  return std::make_shared<Scatterer>(context, std::move(change))->Start();
}

}  // namespace sparseops::client
