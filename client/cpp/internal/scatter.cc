#include "client/cpp/internal/scatter.h"

#include <algorithm>

#include "client/cpp/internal/fan_out.h"
#include "client/cpp/internal/messages.h"
#include "common/wire/codec.h"

namespace sparseops::client {
namespace {

// A change that finds a shard gone may have reached the others. So after a pause in which a shard
// could have been restarted, it first makes sure that none has. A busy trainer never pauses so
// long.
constexpr std::chrono::milliseconds kMaxSilence(20);

}  // namespace

void Expect(const KnownTable& table, int shard, v1::Expectation& expectation) {
  expectation.set_tag(table.tags[shard]);
  expectation.set_confirmed(table.confirmed.get());
  expectation.set_any_name(table.any_name);
}

bool SameTags(const Known& a, const Known& b, int shard) {
  const auto tag = [shard](const auto& table) { return table->tags[shard]; };
  return std::ranges::equal(a, b, {}, tag, tag);
}

Scatter::Scatter(const Cluster& cluster, Args args)
    : cluster_(cluster), args_(std::move(args)), replies_(cluster.shards()) {}

Plan<Replies> Scatter::Start(const Cluster& cluster, Args args) {
  const auto scatter = std::make_shared<Scatter>(cluster, std::move(args));
  const Args& change = scatter->args_;
  const std::optional<Known> known = cluster.tables().Recall(change.features, Disagreement::kNone);
  if (!known || known->empty() || !change.check(*known).ok()) return scatter->Ask();
  const auto answered = [](const auto& table) { return table->answered.get(); };
  const auto oldest = std::ranges::min_element(*known, {}, answered);
  if (Clock::now() - Clock::time_point(Clock::duration(answered(*oldest))) > kMaxSilence) {
    return scatter->Probe(oldest - known->begin(), *known);
  }
  scatter->checked_ = scatter->current_ = *known;
  return scatter->Send();
}

// A read of no keys shows that every shard is still there, and has not been restarted.
Plan<Replies> Scatter::Probe(size_t feature, const Known& known) {
  v1::ReadRequest request;
  request.set_table(args_.features[feature].table);
  const NamedTensor no_keys[] = {{"keys", Tensor::Of<int64_t>({})}};
  Round round = {Method::kRead};
  for (int shard = 0; shard < cluster_.shards(); ++shard) {
    Expect(*known[feature], shard, *request.mutable_expected());
    round.requests.push_back({shard, Encode(request, no_keys)});
  }
  return {std::move(round),
          [self = shared_from_this(), known](const Replies& replies) -> Plan<Replies> {
            const absl::Status status = CheckAnswered(replies);
            if (!status.ok()) return IsOutcomeUnknown(status) ? self->Stopped(status) : self->Ask();
            self->checked_ = self->current_ = known;
            return self->Send();
          }};
}

Plan<Replies> Scatter::Ask() {
  // Altering is the way to make settings agree again.
  const Disagreement allowed = is_alter() ? Disagreement::kSettings : Disagreement::kFiles;
  return WithTables<Replies>(
      cluster_, args_.features, Disagreement::kFiles, allowed,
      [self = shared_from_this()](const auto& tables) { return self->Resume(tables); });
}

bool Scatter::Any(bool (*predicate)(const absl::Status&)) const {
  return std::ranges::any_of(
      replies_, [&](const auto& reply) { return reply && predicate(reply->status()); });
}

// The error of a change that goes no further. `cause` may be OK if a shard's reply says why.
absl::Status Scatter::Stopped(const absl::Status& cause) const {
  std::vector<ShardStatus> failures;
  std::vector<int> applied;
  for (int shard = 0; shard < cluster_.shards(); ++shard) {
    if (!replies_[shard]) continue;
    replies_[shard]->ok() ? applied.push_back(shard)
                          : failures.push_back({shard, replies_[shard]->status()});
  }
  absl::Status status = FirstFailure(failures, cluster_.shards());
  if (status.ok() || (!cause.ok() && !IsOutcomeUnknown(status))) {
    status = sparseops::Within(args_.call, cause);
  } else if (absl::IsFailedPrecondition(cause)) {
    status = {status.code(), Cat(status.message(), "; and ", cause.message())};
  }
  return PartlyApplied(status, applied, cluster_.shards());
}

Plan<Replies> Scatter::Resume(const absl::StatusOr<Known>& tables) {
  const bool has_sent = !current_.empty();
  if (!tables.ok())
    return Stopped(has_sent && IsOutcomeUnknown(tables.status()) ? absl::OkStatus()
                                                                 : tables.status());
  for (int shard = 0; shard < cluster_.shards(); ++shard) {
    const bool failed = replies_[shard] && !replies_[shard]->ok();
    if (failed && SameTags(current_, *tables, shard)) return Stopped(absl::OkStatus());
  }
  current_ = *tables;

  const auto origin = [](const auto& table) { return table->origin; };
  if (!Any([](const absl::Status& status) { return status.ok(); })) {
    // A shard that gave no verdict may have applied it to the old table.
    if (Any(IsOutcomeUnknown) && !std::ranges::equal(checked_, current_, {}, origin, origin)) {
      return Stopped(absl::OkStatus());
    }
    checked_ = current_;
    if (const absl::Status status = args_.check(checked_); !status.ok()) return Stopped(status);
  } else if (std::ranges::equal(checked_, current_, std::not_equal_to(), origin, origin)) {
    const auto applied =
        *std::ranges::find_if(replies_, [](const auto& reply) { return reply && reply->ok(); });
    return Replies(cluster_.shards(), *applied);
  }
  return Send();
}

Plan<Replies> Scatter::Send() {
  // Shard 0 goes first in an alteration, and so puts rivals in one order.
  const int shards = is_alter() && !(replies_[0] && replies_[0]->ok()) ? 1 : cluster_.shards();
  Round round = {args_.method};
  std::vector<int> asked;
  for (int shard = 0; shard < shards; ++shard) {
    if (replies_[shard] && replies_[shard]->ok()) continue;
    const absl::StatusOr<grpc::ByteBuffer> request = args_.request({shard, checked_, current_});
    if (!request.ok()) return Stopped(request.status());
    round.requests.push_back({shard, *request});
    asked.push_back(shard);
  }
  return {std::move(round), [self = shared_from_this(), asked](const Replies& replies) {
            for (size_t i = 0; i < asked.size(); ++i) self->Hear(asked[i], replies[i]);
            return self->Finish();
          }};
}

void Scatter::Hear(int shard, const absl::StatusOr<grpc::ByteBuffer>& reply) {
  auto& last = replies_[shard];
  // A refusal speaks only of its own attempt.
  if (last && IsOutcomeUnknown(last->status()) && !reply.ok()) {
    last = absl::UnavailableError(
        Cat("the change may have been applied; its repeat failed: ", reply.status().message()));
  } else {
    last = reply;
  }
}

bool Scatter::AlteredNothing() const {
  v1::TableInfo reply;
  return !replies_[1] && current_[0]->disagreement <= Disagreement::kFiles &&
         DecodeReply(**replies_[0], reply).ok() && reply.unaltered();
}

// A renaming may have reached some shards ahead of the change.
Plan<Replies> Scatter::FollowRenaming() {
  for (auto& table : current_) {
    const auto followed = std::make_shared<KnownTable>();
    followed->spec = table->spec;
    followed->origin = table->origin;
    followed->tags = table->tags;
    followed->any_name = true;
    table = followed;
  }
  return Send();
}

Plan<Replies> Scatter::Finish() {
  if (Any([](const absl::Status& status) { return !status.ok(); })) {
    const auto is_stale = [](const absl::Status& status) {
      return absl::IsNotFound(status) || absl::IsFailedPrecondition(status);
    };
    const bool torn = Any([](const absl::Status& status) { return status.ok(); }) && Any(is_stale);
    return torn && !Any(IsOutcomeUnknown) && !current_[0]->any_name ? FollowRenaming() : Ask();
  }
  // Rivals wait while the settings differ. They would not wait for the rest of this one.
  if (is_alter() && AlteredNothing()) return Replies();
  Replies replies;
  for (const auto& reply : replies_) {
    if (!reply) return Send();
    replies.push_back(*reply);
  }
  if (is_alter()) return replies;

  std::vector<int64_t> fewest(checked_.size(), INT64_MAX);
  for (const auto& buffer : replies) {
    v1::ChangeReply reply;
    RETURN_IF_ERROR(DecodeReply(*buffer, reply).status());
    if (reply.changes_size() != std::ssize(fewest)) return replies;  // it left a table out
    for (int f = 0; f < reply.changes_size(); ++f)
      fewest[f] = std::min(fewest[f], reply.changes(f));
  }
  const int64_t now = Clock::now().time_since_epoch().count();
  for (size_t f = 0; f < fewest.size(); ++f) {
    current_[f]->confirmed.Raise(fewest[f]);
    current_[f]->answered.Raise(now);
  }
  return replies;
}

}  // namespace sparseops::client
