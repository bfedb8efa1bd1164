#include "client/cpp/sharded.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "client/cpp/fan_out.h"
#include "client/cpp/messages.h"
#include "client/cpp/retries.h"
#include "client/cpp/split_batch.h"
#include "kernels/core/unique.h"
#include "kernels/ops/finite.h"
#include "kernels/ops/row_format.h"
#include "proto/checkpoint/shares.h"
#include "proto/codec.h"

namespace sparseops::client::sharded {
namespace {

using Specs = std::vector<TableSpec>;  // one for each feature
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

absl::StatusOr<Split> MakeSplit(const Setting& setting, Batch batch, SplitBatch::Use use) {
  ASSIGN_OR_RETURN(batch.keys, Kept(setting, batch.keys));
  if (batch.weights) {
    ASSIGN_OR_RETURN(batch.weights, Kept(setting, *batch.weights));
  }
  ASSIGN_OR_RETURN(SplitBatch split, SplitBatch::Make(batch, setting.cluster.shards(), use));
  return std::make_shared<const SplitBatch>(std::move(split));
}

// Each key is a bag, so a part's bags are its keys' positions.
absl::StatusOr<Split> SplitKeys(const Setting& setting, std::string_view call,
                                const std::string& table, const Tensor& keys) {
  const Feature features[] = {{table}};
  absl::StatusOr<Split> split = MakeSplit(setting, {features, keys}, SplitBatch::Use::kLookup);
  return split.ok() ? split : Within(call, InTable(table, split.status()));
}

// What shards are asked to do in place of `features`.
std::vector<Feature> PartialFeatures(std::span<const Feature> features) {
  std::vector<Feature> partial;
  partial.reserve(features.size());
  for (const Feature& feature : features) {
    partial.push_back(
        {feature.table, feature.pooling == Pooling::kMax ? Pooling::kMax : Pooling::kSum});
  }
  return partial;
}

std::vector<NamedTensor> TensorsOf(const Part& part) {
  std::vector<NamedTensor> tensors;
  AddTensors({.keys = part.keys, .lengths = part.lengths, .weights = part.weights}, tensors);
  tensors.push_back({"bags", Tensor::Of(part.counts)});
  return tensors;
}

absl::StatusOr<Specs> ReadSpecs(const Replies& replies, std::span<const Feature> features) {
  RETURN_IF_ERROR(CheckAnswered(replies));
  std::map<std::string, TableSpec> by_name;
  for (const auto& buffer : replies) {
    ASSIGN_OR_RETURN(const std::vector<TableInfo> tables, DecodeTables(*buffer));
    for (const TableInfo& table : tables) {
      const TableSpec& first = by_name.emplace(table.name, table.spec).first->second;
      if (first.dim == table.spec.dim && first.rows == table.spec.rows) continue;
      return InTable(table.name, absl::FailedPreconditionError(
                                     "its shards differ in dim or rows; if it is not being "
                                     "replaced just now, import it again"));
    }
  }
  Specs specs;
  for (const Feature& feature : features) specs.push_back(by_name[feature.table]);
  return specs;
}

// Asks every shard for the features' tables, which also shows that each is there and in its place.
template <typename T>
Plan<T> WithSpecs(const Cluster& cluster, std::string_view call, const Split& split,
                  std::function<Plan<T>(const Specs&)> then) {
  std::set<std::string> names;
  for (const Feature& feature : split->features()) names.insert(feature.table);
  v1::ListTablesRequest request;
  for (const std::string& name : names) request.add_names(name);
  return {ToEveryShard(cluster, Method::kListTables, Encode(request)),
          [&cluster, call, split, then](const Replies& replies) -> Plan<T> {
            ASSIGN_OR_RETURN(const Specs specs,
                             Within(call, ReadSpecs(replies, split->features())));
            cluster.specs().Remember(split->features(), specs);
            RETURN_IF_ERROR(Within(call, split->CheckKeys(specs)));
            return then(specs);
          }};
}

// A lookup or a read.
class Gather : public std::enable_shared_from_this<Gather> {
 public:
  using MakeRequest = std::function<absl::StatusOr<grpc::ByteBuffer>(const Part&)>;

  struct Args {
    std::string_view call;
    Method method;
    Split split;
    DType partial_dtype = DType::kFloat32;
    LookupOptions options;
  };

  static Plan<Outputs> Start(const Setting& setting, Args args, const MakeRequest& make_request) {
    const auto gather = std::make_shared<Gather>(setting, std::move(args));
    const std::span<const Part> parts = gather->args_.split->parts();
    for (const Part& part : parts) {
      if (part.keys.size() > 0) gather->asked_.push_back(&part);
    }
    // Someone must say what the dims are.
    if (gather->asked_.empty()) gather->asked_.push_back(&parts[setting.cluster.AnyShard()]);
    for (const Part* part : gather->asked_) {
      ASSIGN_OR_RETURN(const grpc::ByteBuffer message, make_request(*part));
      gather->round_.requests.push_back({part->shard, message});
    }
    return gather->Ask();
  }

  Gather(const Setting& setting, Args args)
      : cluster_(setting.cluster),
        retry_(setting.retry),
        args_(std::move(args)),
        round_{args_.method} {}

 private:
  Plan<Outputs> Ask() {
    return {round_,
            [self = shared_from_this()](const Replies& replies) { return self->Finish(replies); }};
  }

  Plan<Outputs> Fail(const absl::Status& status) const {
    if (absl::IsDeadlineExceeded(status) && !disagreement_.ok()) return disagreement_;
    if (!absl::IsInvalidArgument(status)) return status;
    // A shard knows only where a bad key stands in its own part.
    return WithSpecs<Outputs>(cluster_, args_.call, args_.split,
                              [status](const Specs& /*specs*/) { return status; });
  }

  // A table is replaced on one shard after the other, so the same requests may soon do.
  Plan<Outputs> AskAgain(const std::string& table, int shard, int other) {
    disagreement_ = absl::UnavailableError(
        Cat(args_.call, ": shards ", shard, " and ", other, " hold different versions of table ",
            Quoted(table), "; complete its import, or reload the same file on every shard"));
    if (!retry_) return disagreement_;
    using std::chrono::milliseconds;
    round_.delay = std::clamp(2 * round_.delay, milliseconds(5), milliseconds(400));
    return Ask();
  }

  absl::Status CheckReply(const Part& part, const v1::TensorsReply& reply,
                          const Tensors& tensors) const {
    RETURN_IF_ERROR(CheckReplicable(cluster_, reply.read_only()));
    bool fits =
        reply.origins_size() == std::ssize(tensors) && reply.versions_size() == std::ssize(tensors);
    for (size_t f = 0; f < tensors.size(); ++f) {
      fits = fits && tensors[f].dtype() == args_.partial_dtype && tensors[f].rank() == 2 &&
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
  const Args args_;
  std::vector<const Part*> asked_;
  Round round_;
  absl::Status disagreement_;
};

// No one shard can tell.
absl::Status CheckMaxRows(const SplitBatch& split, const Specs& specs) {
  const FlatBatch& whole = split.whole();
  const std::span<const Feature> features = split.features();
  std::map<std::string, std::pair<int64_t, Buffer<int64_t>>> at_risk;  // max_rows and keys
  for (int64_t f = 0; f < std::ssize(features); ++f) {
    const int64_t max_rows = specs[f].max_rows.value_or(INT64_MAX);
    if (whole.keys.size() <= max_rows) continue;
    auto& [limit, keys] = at_risk[features[f].table];
    limit = max_rows;
    std::ranges::remove_copy(whole.KeysOf(whole.BagsOf(f)), std::back_inserter(keys),
                             features[f].padding_key);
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

// A request for each shard, with the tensors that `tensors_of` gives for its part.
absl::StatusOr<Round> Scatter(
    Method method, const google::protobuf::MessageLite& request, const SplitBatch& split,
    const std::function<absl::StatusOr<std::vector<NamedTensor>>(const Part&)>& tensors_of) {
  Round round = {method};
  for (const Part& part : split.parts()) {
    ASSIGN_OR_RETURN(const std::vector<NamedTensor> tensors, tensors_of(part));
    ASSIGN_OR_RETURN(const grpc::ByteBuffer message, EncodeRequest(request, tensors));
    round.requests.push_back({part.shard, message});
  }
  return round;
}

Plan<Change> Apply(absl::StatusOr<Round> round, const std::string& id) {
  RETURN_IF_ERROR(round.status());
  return {*std::move(round), [id](const Replies& replies) { return MergeChange(replies, id); }};
}

struct UpdateCall {
  // Every shard hears of every update, so that their steps agree.
  absl::StatusOr<Round> Prepare(const Specs& specs) const {
    std::vector<int64_t> dims(specs.size());
    std::ranges::transform(specs, dims.begin(), &TableSpec::dim);
    ASSIGN_OR_RETURN(const float largest, CheckGradients(grads, split->OutputShapes(dims)));
    const auto lr = request.has_lr() ? std::optional(request.lr()) : std::nullopt;
    RETURN_IF_ERROR(split->CheckSteps(specs, grads, largest, lr, request.in_order()));
    RETURN_IF_ERROR(CheckMaxRows(*split, specs));
    return Scatter(Method::kUpdate, request, *split,
                   [&](const Part& part) -> absl::StatusOr<std::vector<NamedTensor>> {
                     std::vector<NamedTensor> tensors = TensorsOf(part);
                     ASSIGN_OR_RETURN(Tensors rows, split->GradientsOf(part, grads, dims));
                     for (Tensor& grad : rows) tensors.push_back({"grad", std::move(grad)});
                     return tensors;
                   });
  }

  v1::UpdateRequest request;
  Split split;
  Tensors grads;
};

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
  ASSIGN_OR_RETURN(const Split split,
                   Within("lookup", MakeSplit(setting, batch, SplitBatch::Use::kLookup)));
  // The shards refuse a dtype that no lookup can have.
  const bool rounds_here = Widen(options.dtype) == DType::kFloat32 &&
                           options.dtype != DType::kFloat32 && !split->needs_no_arithmetic();
  const DType partial_dtype = rounds_here ? DType::kFloat32 : options.dtype;
  v1::LookupRequest request;
  ToMessage(PartialFeatures(split->features()), options.missing, partial_dtype, request);
  return Gather::Start(setting, {"lookup", Method::kLookup, split, partial_dtype, options},
                       [&](const Part& part) { return EncodeRequest(request, TensorsOf(part)); });
}

Plan<Outputs> Read(const Setting& setting, const v1::ReadRequest& request, const Tensor& keys) {
  ASSIGN_OR_RETURN(const Split split, SplitKeys(setting, "read", request.table(), keys));
  return Gather::Start(setting, {"read", Method::kRead, split}, [&](const Part& part) {
    const NamedTensor tensors[] = {{"keys", Narrowed(part.keys)}};
    return EncodeRequest(request, tensors);
  });
}

Plan<Change> Update(const Setting& setting, const v1::UpdateRequest& request, const Batch& batch,
                    std::span<const Tensor> grads) {
  const auto call = std::make_shared<UpdateCall>(UpdateCall{request});
  ASSIGN_OR_RETURN(call->split,
                   Within("update", MakeSplit(setting, batch, SplitBatch::Use::kUpdate)));
  for (const Tensor& grad : grads) {
    ASSIGN_OR_RETURN(call->grads.emplace_back(), Within("update: grad", Kept(setting, grad)));
  }
  for (int f = 0; f < request.features_size(); ++f) {
    v1::Feature& feature = *call->request.mutable_features(f);
    feature.clear_padding_key();
    if (feature.pooling() != v1::POOLING_MAX) feature.set_pooling(v1::POOLING_SUM);
    if (const auto largest = call->split->LargestKey(f)) feature.set_largest_key(*largest);
  }

  const Cluster& cluster = setting.cluster;
  const auto with_fresh_specs = [&cluster, call] {
    return WithSpecs<Change>(cluster, "update", call->split, [call](const Specs& specs) {
      return Apply(Within("update", call->Prepare(specs)), call->request.request_id());
    });
  };
  // Remembered specs save a round. If they are out of date, the update is refused here or by every
  // shard: each sees the dims in its gradients' shapes, and the range in `largest_key`.
  const std::optional<Specs> specs = cluster.specs().Recall(batch.features);
  if (!specs || !call->split->CheckKeys(*specs).ok()) return with_fresh_specs();
  absl::StatusOr<Round> round = call->Prepare(*specs);
  if (!round.ok()) return with_fresh_specs();
  return {*std::move(round), [call, with_fresh_specs](const Replies& replies) -> Plan<Change> {
            absl::StatusOr<Change> change = MergeChange(replies, call->request.request_id());
            if (absl::IsInvalidArgument(change.status())) return with_fresh_specs();
            return change;
          }};
}

Plan<Change> Write(const Setting& setting, const v1::WriteRequest& request, const Tensor& keys,
                   const Tensor& rows) {
  ASSIGN_OR_RETURN(const Split split, SplitKeys(setting, "write", request.table(), keys));
  ASSIGN_OR_RETURN(const Tensor kept, Within("write: rows", Kept(setting, rows)));
  const auto write = [request, split, kept](const Specs& specs) -> Plan<Change> {
    const absl::Status fits = CheckRows(kept, split->whole().keys.size(), request.slot(), specs[0]);
    RETURN_IF_ERROR(Within("write", InTable(request.table(), fits)));
    RETURN_IF_ERROR(Within("write", CheckMaxRows(*split, specs)));
    const auto tensors_of = [&](const Part& part) -> absl::StatusOr<std::vector<NamedTensor>> {
      ASSIGN_OR_RETURN(Tensor own, TakeEntries(kept, part.bags));
      return std::vector<NamedTensor>{{"keys", Narrowed(part.keys)}, {"rows", std::move(own)}};
    };
    return Apply(Scatter(Method::kWrite, request, *split, tensors_of), request.request_id());
  };
  return WithSpecs<Change>(setting.cluster, "write", split, write);
}

Plan<Change> Delete(const Setting& setting, const v1::DeleteRequest& request, const Tensor& keys) {
  ASSIGN_OR_RETURN(const Split split, SplitKeys(setting, "delete", request.table(), keys));
  return WithSpecs<Change>(setting.cluster, "delete", split, [request, split](const Specs&) {
    const auto tensors_of = [](const Part& part) {
      return std::vector<NamedTensor>{{"keys", Narrowed(part.keys)}};
    };
    return Apply(Scatter(Method::kDelete, request, *split, tensors_of), request.request_id());
  });
}

}  // namespace sparseops::client::sharded
