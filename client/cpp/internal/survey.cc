#include "client/cpp/internal/survey.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>

#include "client/cpp/internal/call.h"
#include "client/cpp/internal/fan_out.h"
#include "client/cpp/internal/messages.h"
#include "client/cpp/internal/process.h"
#include "common/wire/codec.h"
#include "common/wire/lookup_defaults.h"
#include "kernels/core/shard.h"

namespace sparseops::client {
namespace {

constexpr std::chrono::seconds kPatience(1);
// For a longer list it asks for all tables, so that the request stays within the server's limits.
constexpr size_t kMaxNames = 1024;

}  // namespace

absl::Status Shares::Compare(const KnownTable* earlier, bool suspicious) {
  std::map<uint64_t, int> votes;  // by origin
  for (const auto& share : shares_) {
    if (share) ++votes[share->origin()];
  }
  // Among as many, the one that this client has used is likelier to be the right one.
  const auto rank = [&](const std::optional<v1::TableInfo>& share) {
    if (!share) return std::tuple(0, false, int64_t{0}, int64_t{0});
    return std::tuple(votes[share->origin()], earlier && earlier->origin == share->origin(),
                      share->version(), share->changes());
  };
  reference_ = static_cast<int>(std::ranges::max_element(shares_, {}, rank) - shares_.begin());

  const auto known = std::make_shared<KnownTable>();
  ASSIGN_OR_RETURN(const TableInfo info, FromMessage(reference()));
  known->spec = info.spec;
  ASSIGN_OR_RETURN(known->defaults, FromWire(reference().spec().defaults()));
  known->answered.Raise(Clock::now().time_since_epoch().count());
  known->origin = reference().origin();
  if (earlier != nullptr && earlier->origin == known->origin)
    required_changes_ = earlier->confirmed.get();
  known->confirmed.Raise(required_changes_);
  int64_t fewest_changes = INT64_MAX;
  for (const auto& share : shares_) {
    known->tags.push_back(share ? share->tag() : 0);
    const bool belongs = share && share->origin() == known->origin;
    if (belongs) known->confirmed.Raise(share->confirmed());
    fewest_changes = std::min(fewest_changes, belongs ? share->changes() : 0);
  }
  if (suspicious) required_changes_ = known->confirmed.get();
  known->confirmed.Raise(fewest_changes);
  for (int shard = 0; shard < std::ssize(shares_); ++shard) {
    known->disagreement = std::max(known->disagreement, DisagreementOf(shard));
  }
  known_ = known;
  return absl::OkStatus();
}

Disagreement Shares::DisagreementOf(int shard) const {
  const v1::TableInfo* share = of(shard);
  if (share == &reference() && shares_.size() == 1) return Disagreement::kNone;
  if (share == nullptr || share->read_only() != reference().read_only()) return Disagreement::kRows;
  if (share->origin() != reference().origin()) {
    return share->read_only() ? Disagreement::kFiles : Disagreement::kRows;
  }
  if (share->read_only()) return Disagreement::kNone;
  const v1::TableSpec& spec = share->spec();
  const v1::TableSpec& wanted = reference().spec();
  if (share->changes() < required_changes_ || spec.dim() != wanted.dim() ||
      spec.rows() != wanted.rows()) {
    return Disagreement::kRows;
  }
  const bool same = google::protobuf::util::MessageDifferencer::Equals(spec, wanted);
  return same ? Disagreement::kNone : Disagreement::kSettings;
}

std::string Shares::Explain(int shard) const {
  const v1::TableInfo* share = of(shard);
  const std::string name = Cat("shard ", Shard{shard, std::ssize(shares_)});
  if (share == nullptr) return Cat(name, " lacks it");
  if (DisagreementOf(shard) == Disagreement::kSettings) {
    return Cat(name, " has other settings than shard ", reference_);
  }
  if (share->origin() == reference().origin() && share->changes() < required_changes_) {
    return Cat(name, " has only ", share->changes(), " of the ", required_changes_,
               " changes that it had acknowledged");
  }
  return Cat(name, " holds another table of that name than shard ", reference_);
}

std::string Shares::Explain() const {
  constexpr int kMaxNamed = 8;
  std::string text;
  int first = -1;
  for (int shard = 0, named = 0; shard < std::ssize(shares_) && named < kMaxNamed; ++shard) {
    if (disagreement() == Disagreement::kNone || DisagreementOf(shard) != disagreement()) continue;
    text += Cat(named++ == 0 ? "" : ", and ", Explain(shard));
    if (first < 0) first = shard;
  }
  if (text.empty()) return text;
  if (reference().read_only()) return Cat(text, "; load the same file on every shard");
  if (disagreement() == Disagreement::kSettings) return Cat(text, "; alter the table again");
  if (IsHalfCreated()) return Cat(text, "; create it again with exist_ok, or drop it");
  return Cat(text,
             "; start that shard on its own data directory, or restore it from an export "
             "with `sparseops restore FILE --shard ",
             first, "`, or replace or drop the table");
}

bool Shares::IsHalfCreated() const {
  return required_changes_ == 0 && std::ranges::all_of(shares_, [&](const auto& share) {
           return !share || (share->changes() == 0 && share->origin() == reference().origin());
         });
}

absl::StatusOr<TableInfo> Shares::Total() const {
  ASSIGN_OR_RETURN(TableInfo total, FromMessage(reference()));
  for (const auto& share : shares_) {
    if (!share || &*share == &reference()) continue;
    ASSIGN_OR_RETURN(const TableInfo info, FromMessage(*share));
    AddShare(total, info);
    total.lag = std::max(total.lag, reference().changes() - share->changes());
  }
  total.disagreement = Explain();
  return total;
}

Survey::Survey(const Cluster& cluster, const std::vector<std::string>& names, Settled settled)
    : cluster_(cluster),
      names_(names.begin(), names.end()),
      settled_(std::move(settled)),
      earlier_(cluster.tables().Copy(names)) {
  v1::ListTablesRequest request;
  request.set_missing_ok(true);
  if (names_.size() <= kMaxNames) request.mutable_names()->Add(names_.begin(), names_.end());
  round_ = ToEveryShard(cluster, Method::kListTables, Encode(request));
}

absl::StatusOr<Findings> Survey::Read(const Replies& replies, bool& importing) const {
  RETURN_IF_ERROR(CheckAnswered(replies));
  Findings findings;
  for (int shard = 0; shard < cluster_.shards(); ++shard) {
    v1::ListTablesReply reply;
    RETURN_IF_ERROR(DecodeReply(*replies[shard], reply).status());
    importing |= reply.importing();
    for (v1::TableInfo& share : *reply.mutable_tables()) {
      if (!names_.empty() && !names_.contains(share.name())) continue;
      Shares& shares = findings.try_emplace(share.name(), cluster_.shards()).first->second;
      shares.Add(shard, std::move(share));
    }
  }
  for (auto& [name, shares] : findings) {
    const auto earlier = earlier_.find(name);
    RETURN_IF_ERROR(
        shares.Compare(earlier != earlier_.end() ? earlier->second.get() : nullptr, !last_));
  }
  return findings;
}

std::optional<absl::StatusOr<Findings>> Survey::Hear(const Replies& replies) {
  bool importing = false;
  absl::StatusOr<Findings> findings = Read(replies, importing);
  if (absl::IsDeadlineExceeded(findings.status()) && rounds_ > 1) findings = *last_;
  if (!findings.ok()) return findings;

  const Clock::time_point now = Clock::now();
  if (rounds_++ == 0 || importing) give_up_ = now + kPatience;
  const bool timed_out = !CheckAnswered(replies).ok();
  const auto is_settled = [&](const auto& entry) { return settled_(entry.second); };
  const bool done = timed_out || now > give_up_ || std::ranges::all_of(*findings, is_settled);
  for (const auto& [name, shares] : *findings) {
    earlier_[name] = shares.known();
    if (done && cluster_.shards() > 1) cluster_.tables().Remember(name, shares.known());
  }
  if (done) return findings;
  last_ = *std::move(findings);
  using std::chrono::milliseconds;
  round_.delay = std::clamp(2 * round_.delay, milliseconds(1), milliseconds(100));
  return std::nullopt;
}

absl::StatusOr<Findings> Survey::Now(const Cluster& cluster, const ClientOptions& options,
                                     const std::vector<std::string>& names, Settled settled) {
  RETURN_IF_ERROR(CheckNotForked());
  RETURN_IF_ERROR(CheckTimeouts(options));
  Plan<Findings> plan = Of<Findings>(cluster, names, std::move(settled),
                                     [](const absl::StatusOr<Findings>& found) { return found; });
  RunHere(cluster, options, plan);
  return std::move(plan).result();
}

absl::StatusOr<const Shares*> Find(const Findings& findings, const std::string& name,
                                   Disagreement allowed) {
  const auto found = findings.find(name);
  if (found == findings.end()) return absl::NotFoundError(Cat("there is no table ", Quoted(name)));
  if (found->second.disagreement() <= allowed) return &found->second;
  return absl::FailedPreconditionError(
      Cat("the shards of table ", Quoted(name), " disagree: ", found->second.Explain()));
}

}  // namespace sparseops::client
