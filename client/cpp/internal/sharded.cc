#include "client/cpp/internal/sharded.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "client/cpp/internal/fan_out.h"
#include "client/cpp/internal/messages.h"
#include "client/cpp/internal/retries.h"
#include "client/cpp/internal/scatter.h"
#include "common/checkpoint/shares.h"
#include "common/sharding/split_batch.h"
#include "common/wire/codec.h"
#include "common/wire/lookup_defaults.h"
#include "kernels/core/unique.h"
#include "kernels/ops/finite.h"
#include "kernels/ops/row_format.h"

namespace sparseops::client::sharded {
namespace {

using Part = SplitBatch::Part;
using Split = std::shared_ptr<const SplitBatch>;

absl::Status InTable(const std::string& table, const absl::Status& status) {
  return status.ok() ? status : Within(Cat("table ", Quoted(table)), status);
}

// A tensor that the plan's later rounds can still read.
absl::StatusOr<Tensor> Kept(const Setting& setting, const Tensor& tensor) {
  RETURN_IF_ERROR(ByteSize(tensor.dtype(), tensor.shape()).status());
  return setting.detached && !tensor.owns_data() ? CopyOf(tensor) : tensor;
}

absl::StatusOr<Split> MakeSplit(const Setting& setting, Batch batch, const Known& tables,
                                SplitBatch::Use use) {
  ASSIGN_OR_RETURN(batch.keys, Kept(setting, batch.keys));
  if (batch.weights) {
    ASSIGN_OR_RETURN(batch.weights, Kept(setting, *batch.weights));
  }
  ASSIGN_OR_RETURN(SplitBatch split,
                   SplitBatch::Make(batch, tables, setting.cluster.shards(), use));
  return std::make_shared<const SplitBatch>(std::move(split));
}

// `split` itself, unless it was made for other defaults than those of `tables`.
absl::StatusOr<Split> Suited(const Split& split, const Known& tables) {
  for (size_t f = 0; f < tables.size(); ++f) {
    if (split->Suits(f, tables[f]->defaults)) continue;
    ASSIGN_OR_RETURN(SplitBatch other, split->For(tables));
    return std::make_shared<const SplitBatch>(std::move(other));
  }
  return split;
}

// Empty unless all the features' tables are known, and can be read.
Known Readable(const Cluster& cluster, std::span<const Feature> features) {
  return cluster.tables().Recall(features, Disagreement::kSettings).value_or(Known());
}

// Each key is a bag, so a part's bags are its keys' positions.
absl::StatusOr<Split> SplitKeys(const Setting& setting, std::string_view call,
                                const std::string& table, const Tensor& keys) {
  const Feature features[] = {{.table = table, .no_padding = true}};
  absl::StatusOr<Split> split = MakeSplit(setting, {features, keys}, {}, SplitBatch::Use::kLookup);
  return split.ok() ? split : Within(call, InTable(table, split.status()));
}

// What shards are asked to do for a feature. Their parts have no padding, and the client divides.
v1::Pooling PartialPooling(const SplitBatch::Rule& rule) {
  return rule.pooling == sparseops::Pooling::kMax ? v1::POOLING_MAX : v1::POOLING_SUM;
}

// The shards refuse a dtype that no lookup can have.
DType PartialDType(const SplitBatch& split, DType wanted) {
  const bool rounds_here =
      Widen(wanted) == DType::kFloat32 && wanted != DType::kFloat32 && !split.needs_no_arithmetic();
  return rounds_here ? DType::kFloat32 : wanted;
}

std::vector<NamedTensor> TensorsOf(const Part& part) {
  std::vector<NamedTensor> tensors;
  AddTensors({.keys = part.keys, .lengths = part.lengths, .weights = part.weights}, tensors);
  tensors.push_back({"bags", Tensor::Of(part.counts)});
  return tensors;
}

// A lookup or a read.
class Gather : public std::enable_shared_from_this<Gather> {
 public:
  // `tables` is empty for replicas, whose tables are read-only.
  using MakeRequest = std::function<absl::StatusOr<grpc::ByteBuffer>(
      const SplitBatch&, const Part&, DType partial, const Known& tables)>;
  struct Args {
    std::string_view call;
    Method method;
    Split split;
    MakeRequest make_request;
    LookupOptions options;
  };

  // `known` is what Readable gave.
  static Plan<Outputs> Start(const Setting& setting, Args args, Known known) {
    const auto gather = std::make_shared<Gather>(setting, std::move(args));
    if (known.empty() && !setting.cluster.replicated())
      return gather->AskAboutTables(absl::OkStatus());
    return gather->Send(std::move(known));
  }

  Gather(const Setting& setting, Args args)
      : cluster_(setting.cluster),
        retry_(setting.retry),
        args_(std::move(args)),
        round_{args_.method} {}

 private:
  static constexpr Disagreement kAllowed = Disagreement::kSettings;

  Plan<Outputs> Send(Known tables) {
    tables_ = cluster_.replicated() ? Known() : std::move(tables);
    const SplitBatch& split = *args_.split;
    partial_dtype_ = PartialDType(split, args_.options.dtype);
    asked_.clear();
    for (const Part& part : split.parts()) {
      if (part.keys.size() > 0) asked_.push_back(&part);
    }
    // Someone must say what the dims are.
    if (asked_.empty()) asked_.push_back(&split.parts()[cluster_.AnyShard()]);
    round_.requests.clear();
    for (const Part* part : asked_) {
      ASSIGN_OR_RETURN(const grpc::ByteBuffer message,
                       args_.make_request(split, *part, partial_dtype_, tables_));
      round_.requests.push_back({part->shard, message});
    }
    return Ask();
  }

  Plan<Outputs> Ask() {
    return {round_,
            [self = shared_from_this()](const Replies& replies) { return self->Finish(replies); }};
  }

  // `refusal` stands, if there is one and the tables turn out to be as they were known.
  Plan<Outputs> AskAboutTables(const absl::Status& refusal) {
    const auto then = [self = shared_from_this(),
                       refusal](const absl::StatusOr<Known>& tables) -> Plan<Outputs> {
      if (!refusal.ok() && IsOutcomeUnknown(tables.status())) return refusal;
      RETURN_IF_ERROR(Within(self->args_.call, tables.status()));
      ASSIGN_OR_RETURN(Split split, Within(self->args_.call, Suited(self->args_.split, *tables)));
      const Split earlier = std::exchange(self->args_.split, std::move(split));
      // A shard knows only where a bad key stands in its own part.
      RETURN_IF_ERROR(Within(self->args_.call, self->args_.split->CheckKeys(*tables)));
      const auto is_current = [&](const Part* part) {
        return self->cluster_.replicated() || SameTags(self->tables_, *tables, part->shard);
      };
      if (!refusal.ok() && earlier == self->args_.split &&
          std::ranges::all_of(self->asked_, is_current)) {
        return refusal;
      }
      return self->Send(*tables);
    };
    return WithTables<Outputs>(cluster_, args_.split->features(), kAllowed, kAllowed, then);
  }

  Plan<Outputs> Fail(const absl::Status& status) {
    if (absl::IsDeadlineExceeded(status) && !disagreement_.ok()) return disagreement_;
    const bool may_be_stale = absl::IsInvalidArgument(status) || absl::IsNotFound(status) ||
                              absl::IsFailedPrecondition(status);
    return may_be_stale ? AskAboutTables(status) : status;
  }

  // A file is reloaded on one shard after the other, so the same requests may soon do.
  Plan<Outputs> AskAgain(const std::string& table, int shard, int other) {
    disagreement_ = absl::UnavailableError(Cat(args_.call, ": shards ", shard, " and ", other,
                                               " hold different versions of table ", Quoted(table),
                                               "; reload the same file on every shard"));
    if (!retry_) return disagreement_;
    SlowDown();
    return Ask();
  }

  void SlowDown() {
    using std::chrono::milliseconds;
    round_.delay = std::clamp(2 * round_.delay, milliseconds(5), milliseconds(400));
  }

  // Replicas check no tags, so their replies say whether the batch was split for their defaults.
  absl::StatusOr<bool> WasSplitFor(const v1::TensorsReply& reply) const {
    for (int f = 0; cluster_.replicated() && f < reply.versions_size(); ++f) {
      sparseops::LookupDefaults defaults;
      if (f < reply.defaults_size()) {
        ASSIGN_OR_RETURN(defaults, FromWire(reply.defaults(f)));
      }
      if (!args_.split->Suits(f, defaults)) return false;
    }
    return true;
  }

  // While replicas reload, they take turns to give the old defaults and the new. If every attempt
  // asked about the tables first, it could always ask the one and then call the other.
  Plan<Outputs> SplitAgain() {
    if (++wrong_splits_ > 1) SlowDown();
    return wrong_splits_ % 2 == 0 ? Ask() : AskAboutTables(absl::OkStatus());
  }

  absl::Status CheckReply(const Part& part, const v1::TensorsReply& reply,
                          const Tensors& tensors) const {
    RETURN_IF_ERROR(CheckReplicable(cluster_, reply.read_only()));
    bool fits =
        reply.origins_size() == std::ssize(tensors) && reply.versions_size() == std::ssize(tensors);
    for (size_t f = 0; f < tensors.size(); ++f) {
      fits = fits && tensors[f].dtype() == partial_dtype_ && tensors[f].rank() == 2 &&
             tensors[f].dim(0) == part.counts[f];
    }
    if (fits) return absl::OkStatus();
    return absl::InternalError(Cat("the reply of shard ", part.shard, " does not fit its request"));
  }

  Plan<Outputs> Finish(const Replies& replies) {
    std::vector<ShardStatus> statuses;
    for (size_t i = 0; i < replies.size(); ++i) {
      statuses.push_back({asked_[i]->shard, replies[i].status()});
    }
    if (const absl::Status status = FirstFailure(statuses, cluster_.shards()); !status.ok()) {
      return Fail(status);
    }

    const std::span<const Feature> features = args_.split->features();
    Outputs result = {.versions = std::vector<int64_t>(features.size())};
    std::vector<SplitBatch::Pooled> pooled;
    std::vector<v1::TensorsReply> facts(replies.size());
    std::vector<int64_t> dims(features.size());
    for (size_t i = 0; i < replies.size(); ++i) {
      ASSIGN_OR_RETURN(Outputs share, DecodeOutputs(*replies[i], facts[i], features.size()));
      RETURN_IF_ERROR(CheckReply(*asked_[i], facts[i], share.tensors));
      for (int f = 0; f < std::ssize(features); ++f) {
        if (i == 0) dims[f] = share.tensors[f].dim(1);
        if (facts[i].origins(f) != facts[0].origins(f) || share.tensors[f].dim(1) != dims[f]) {
          return AskAgain(features[f].table, asked_[0]->shard, asked_[i]->shard);
        }
        result.versions[f] = std::max(result.versions[f], share.versions[f]);
      }
      ASSIGN_OR_RETURN(const bool suits, WasSplitFor(facts[i]));
      if (!suits) return SplitAgain();
      AddDevice(result.device, share.device);
      pooled.push_back({asked_[i], std::move(share.tensors)});
    }

    const std::optional<Tensor>& out = args_.options.out;
    for (const Shape& shape : args_.split->OutputShapes(dims)) {
      if (out) RETURN_IF_ERROR(CheckShape("lookup: out", *out, shape));
      ASSIGN_OR_RETURN(result.tensors.emplace_back(),
                       out ? *out : Tensor::Allocate(args_.options.dtype, shape));
    }
    args_.split->Combine(pooled, result.tensors);
    return result;
  }

  const Cluster& cluster_;
  const bool retry_;
  Args args_;
  DType partial_dtype_ = DType::kFloat32;
  int wrong_splits_ = 0;
  std::vector<const Part*> asked_;
  Known tables_;
  Round round_;
  absl::Status disagreement_;
};

// Each shard sees only its own keys, so it cannot tell that a batch has too many.
absl::Status CheckMaxRows(const SplitBatch& split, const Known& tables) {
  const FlatBatch& whole = split.whole();
  const std::span<const Feature> features = split.features();
  std::map<std::string, std::pair<int64_t, Buffer<int64_t>>> at_risk;  // max_rows and keys
  for (int64_t f = 0; f < std::ssize(features); ++f) {
    const int64_t max_rows = tables[f]->spec.max_rows.value_or(INT64_MAX);
    if (whole.keys.size() <= max_rows) continue;
    auto& [limit, keys] = at_risk[features[f].table];
    limit = max_rows;
    std::ranges::remove_copy(whole.KeysOf(whole.BagsOf(f)), std::back_inserter(keys),
                             split.rules()[f].padding_key);
  }
  for (const auto& [table, entry] : at_risk) {
    const auto& [max_rows, keys] = entry;
    const int64_t distinct = std::ssize(keys) <= max_rows ? 0 : std::ssize(Unique(keys).values);
    if (distinct <= max_rows) continue;
    return InTable(table,
                   Invalid("there are ", distinct, " distinct keys, but max_rows is ", max_rows));
  }
  return absl::OkStatus();
}

Plan<Change> Apply(const Cluster& cluster, const std::string& id, Scatter::Args change) {
  return Scatter::Start(cluster, std::move(change)).AndThen<Change>([id](const Replies& replies) {
    return MergeChange(replies, id);
  });
}

std::vector<int64_t> DimsOf(const Known& tables) {
  std::vector<int64_t> dims;
  dims.reserve(tables.size());
  for (const auto& table : tables) dims.push_back(table->spec.dim);
  return dims;
}

struct UpdateCall {
  absl::Status Check(const Known& tables) {
    ASSIGN_OR_RETURN(split, Suited(split, tables));
    RETURN_IF_ERROR(split->CheckKeys(tables));
    ASSIGN_OR_RETURN(const float largest,
                     CheckGradients(grads, split->OutputShapes(DimsOf(tables))));
    const auto lr = request.has_lr() ? std::optional(request.lr()) : std::nullopt;
    RETURN_IF_ERROR(split->CheckSteps(tables, grads, largest, lr, request.in_order()));
    return CheckMaxRows(*split, tables);
  }

  // Every shard hears of every update, so that their steps agree.
  absl::StatusOr<grpc::ByteBuffer> RequestFor(const Scatter::Part& to) {
    const Part& whole = split->parts()[to.shard];
    ASSIGN_OR_RETURN(Tensors rows, split->GradientsOf(whole, grads, DimsOf(to.checked)));
    std::vector<bool> kept(rows.size());
    for (int f = 0; f < request.features_size(); ++f) {
      kept[f] = !to.Replaced(f);
      request.mutable_features(f)->set_pooling(PartialPooling(split->rules()[f]));
      Expect(*to.current[f], to.shard, *request.mutable_features(f)->mutable_expected());
    }
    const bool keeps_all = std::ranges::count(kept, false) == 0;
    std::vector<NamedTensor> tensors = keeps_all ? TensorsOf(whole) : TensorsOf(whole.Only(kept));
    for (size_t f = 0; f < rows.size(); ++f) {
      if (kept[f]) tensors.push_back({"grad", std::move(rows[f])});
    }
    if (keeps_all) return EncodeRequest(request, tensors);

    v1::UpdateRequest rest = request;
    for (int f = rest.features_size(); f-- > 0;) {
      if (!kept[f]) rest.mutable_features()->DeleteSubrange(f, 1);
    }
    return EncodeRequest(rest, tensors);
  }

  v1::UpdateRequest request;
  Split split;
  Tensors grads;
};

// A request about one table, which names it in its field `table`.
template <typename Request>
absl::StatusOr<grpc::ByteBuffer> RequestFor(Request request, const Known& tables, const Part& part,
                                            const Tensor* rows = nullptr) {
  if (!tables.empty()) Expect(*tables[0], part.shard, *request.mutable_expected());
  std::vector<NamedTensor> tensors = {{"keys", Narrowed(part.keys)}};
  if (rows != nullptr) {
    ASSIGN_OR_RETURN(Tensor own, TakeEntries(*rows, part.bags));
    tensors.push_back({"rows", std::move(own)});
  }
  return EncodeRequest(request, tensors);
}

absl::Status CheckRows(const Tensor& rows, int64_t keys, std::string_view slot,
                       const TableSpec& spec) {
  const bool of_slot = !slot.empty();
  // A slot's width is the shards' to check, and they all agree.
  const int64_t width = of_slot && rows.rank() == 2 ? rows.dim(1) : spec.dim;
  RETURN_IF_ERROR(CheckDType("rows", rows, {DType::kFloat32}));
  RETURN_IF_ERROR(CheckShape("rows", rows, {keys, width}));
  ASSIGN_OR_RETURN(const RowFormat format, ParseRowFormat(spec.dtype));
  ASSIGN_OR_RETURN(const OptimizerDef* optimizer,
                   spec.optimizer ? FindOptimizer(spec.optimizer->name) : nullptr);
  RETURN_IF_ERROR(CheckWritten(rows, format, optimizer, slot).status());
  if (of_slot || format == RowFormat::kFloat32) return absl::OkStatus();
  Buffer<std::byte> stored(RowBytes(format, width));
  for (int64_t i = 0; i < keys; ++i) {
    const absl::Status status =
        EncodeRow(format, rows.span<const float>().subspan(i * width, width), stored.data());
    if (!status.ok()) return Within(Cat("rows[", i, "]"), status);
  }
  return absl::OkStatus();
}

}  // namespace

Plan<Outputs> Lookup(const Setting& setting, const Batch& batch, const LookupOptions& options) {
  Known known = Readable(setting.cluster, batch.features);
  ASSIGN_OR_RETURN(const Split split,
                   Within("lookup", MakeSplit(setting, batch, known, SplitBatch::Use::kLookup)));
  v1::LookupRequest request;
  ToMessage(batch.features, options.missing, options.dtype, request);
  for (v1::Feature& feature : *request.mutable_features()) feature.clear_padding_key();
  auto make_request = [request = std::move(request)](const SplitBatch& whole, const Part& part,
                                                     DType partial, const Known& tables) mutable {
    request.set_dtype(static_cast<v1::DataType>(partial));
    for (int f = 0; f < request.features_size(); ++f) {
      v1::Feature& feature = *request.mutable_features(f);
      feature.set_pooling(PartialPooling(whole.rules()[f]));
      if (!tables.empty()) Expect(*tables[f], part.shard, *feature.mutable_expected());
    }
    return EncodeRequest(request, TensorsOf(part));
  };
  return Gather::Start(setting,
                       {"lookup", Method::kLookup, split, std::move(make_request), options},
                       std::move(known));
}

Plan<Outputs> Read(const Setting& setting, const v1::ReadRequest& request, const Tensor& keys) {
  ASSIGN_OR_RETURN(const Split split, SplitKeys(setting, "read", request.table(), keys));
  const auto make_request = [request](const SplitBatch& /*whole*/, const Part& part,
                                      DType /*partial*/, const Known& tables) {
    return RequestFor(request, tables, part);
  };
  return Gather::Start(setting, {"read", Method::kRead, split, make_request},
                       Readable(setting.cluster, split->features()));
}

Plan<Change> Update(const Setting& setting, const v1::UpdateRequest& request, const Batch& batch,
                    std::span<const Tensor> grads) {
  const auto call = std::make_shared<UpdateCall>(UpdateCall{request});
  const Known known = Readable(setting.cluster, batch.features);
  ASSIGN_OR_RETURN(call->split,
                   Within("update", MakeSplit(setting, batch, known, SplitBatch::Use::kUpdate)));
  for (const Tensor& grad : grads) {
    ASSIGN_OR_RETURN(call->grads.emplace_back(), Within("update: grad", Kept(setting, grad)));
  }
  for (v1::Feature& feature : *call->request.mutable_features()) feature.clear_padding_key();

  return Apply(setting.cluster, request.request_id(),
               {.call = "update",
                .method = Method::kUpdate,
                .features = {batch.features.begin(), batch.features.end()},
                .check = [call](const Known& tables) { return call->Check(tables); },
                .request = [call](const Scatter::Part& to) { return call->RequestFor(to); }});
}

Plan<Change> Write(const Setting& setting, const v1::WriteRequest& request, const Tensor& keys,
                   const Tensor& rows) {
  ASSIGN_OR_RETURN(const Split split, SplitKeys(setting, "write", request.table(), keys));
  ASSIGN_OR_RETURN(const Tensor kept, Within("write: rows", Kept(setting, rows)));
  const auto check = [request, split, kept](const Known& tables) {
    RETURN_IF_ERROR(split->CheckKeys(tables));
    const absl::Status fits =
        CheckRows(kept, split->whole().keys.size(), request.slot(), tables[0]->spec);
    RETURN_IF_ERROR(InTable(request.table(), fits));
    return CheckMaxRows(*split, tables);
  };
  const auto make_request = [request, split, kept](const Scatter::Part& to) {
    return RequestFor(request, to.current, split->parts()[to.shard], &kept);
  };
  return Apply(setting.cluster, request.request_id(),
               {"write", Method::kWrite, {{request.table()}}, check, make_request});
}

Plan<Change> Delete(const Setting& setting, const v1::DeleteRequest& request, const Tensor& keys) {
  ASSIGN_OR_RETURN(const Split split, SplitKeys(setting, "delete", request.table(), keys));
  const auto check = [split](const Known& tables) { return split->CheckKeys(tables); };
  const auto make_request = [request, split](const Scatter::Part& to) {
    return RequestFor(request, to.current, split->parts()[to.shard]);
  };
  return Apply(setting.cluster, request.request_id(),
               {"delete", Method::kDelete, {{request.table()}}, check, make_request});
}

}  // namespace sparseops::client::sharded
