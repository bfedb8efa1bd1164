#include "client/cpp/upload.h"

#include <cmath>
#include <map>
#include <set>

#include "client/cpp/call.h"
#include "client/cpp/fan_out.h"
#include "client/cpp/messages.h"
#include "proto/checkpoint/shares.h"
#include "proto/codec.h"

namespace sparseops::client {
namespace {

constexpr int kBlocksInFlight = 8;

// The import of one shard.
class Lane {
 public:
  explicit Lane(std::shared_ptr<MessageStream> stream) : stream_(std::move(stream)) {}

  // Whether the server still reads. If not, it has failed, or has applied the import before.
  bool open() const { return open_; }
  bool applied() const { return !reply_.tables().empty(); }
  const v1::ImportReply& reply() const { return reply_; }

  absl::Status Send(const v1::ImportRequest& message, const Block& block = {}) {
    if (!open_) return absl::OkStatus();
    if (message.commit()) stream_->MayApply();
    ASSIGN_OR_RETURN(open_, stream_->Write(Encode(message, block), /*last=*/message.commit()));
    if (!block.empty()) ++unacknowledged_;
    return absl::OkStatus();
  }

  // Waits until no more than `allowed` blocks are in flight, or else for the server's verdict.
  absl::Status Await(int allowed) {
    while (open_ && unacknowledged_ > allowed) RETURN_IF_ERROR(ReadReply());
    return open_ ? absl::OkStatus() : Finish();
  }

  absl::Status Finish() {
    while (!ended_) RETURN_IF_ERROR(ReadReply());
    return absl::OkStatus();
  }

 private:
  // An acknowledgement is empty, so `reply_` ends up as the one message that is not.
  absl::Status ReadReply() {
    ASSIGN_OR_RETURN(const auto buffer, stream_->Read());
    ended_ = !buffer;
    if (buffer && buffer->Length() > 0) RETURN_IF_ERROR(DecodeReply(*buffer, reply_).status());
    --unacknowledged_;
    open_ = open_ && !ended_ && !applied();
    return absl::OkStatus();
  }

  std::shared_ptr<MessageStream> stream_;
  bool open_ = true;
  bool ended_ = false;
  int64_t unacknowledged_ = 0;
  v1::ImportReply reply_;
};

// One attempt.
class Upload {
 public:
  Upload(std::string origin, const ImportOptions& options, std::string request_id)
      : origin_(std::move(origin)), options_(options), request_id_(std::move(request_id)) {}

  absl::StatusOr<Imported> Run(Transfer& transfer, const Endpoint& to, std::span<Source> sources) {
    shards_ = to.cluster->shards();
    std::vector<v1::TableHeader> headers;
    for (const Source& source : sources) headers.push_back(source.header);
    for (int shard = 0; shard < shards_; ++shard) {
      ASSIGN_OR_RETURN(auto stream, Within(origin_, transfer.Start(to, shard, Method::kImport)));
      RETURN_IF_ERROR(Of(shard, lanes_.emplace_back(stream).Send(FirstMessage(headers, shard))));
    }
    Meter meter(options_.progress, headers);
    for (size_t table = 0; table < sources.size(); ++table) {
      RETURN_IF_ERROR(SendTable(static_cast<int>(table), sources[table], meter));
    }
    // Every source has passed its final checks, or the servers have answered already.
    for (int shard = 0; shard < shards_; ++shard)
      RETURN_IF_ERROR(Of(shard, lanes_[shard].Await(0)));
    for (const Source& source : sources) {
      if (source.confirm && std::ranges::any_of(lanes_, &Lane::open))
        RETURN_IF_ERROR(source.confirm());
    }
    RETURN_IF_ERROR(Commit());
    return Within(origin_, Result(sources.size()));
  }

  void AddApplied(std::set<int>& shards) const {
    for (int shard = 0; shard < std::ssize(lanes_); ++shard) {
      if (lanes_[shard].applied()) shards.insert(shard);
    }
  }

 private:
  absl::Status Of(int shard, const absl::Status& status) const {
    const ShardStatus statuses[] = {{shard, status}};
    return Within(origin_, FirstFailure(statuses, shards_));
  }

  v1::ImportRequest FirstMessage(std::span<const v1::TableHeader> headers, int shard) const {
    v1::ImportRequest first;
    for (const v1::TableHeader& header : headers) {
      *first.add_headers() = ShareOf(header, {shard, shards_});
    }
    first.set_estimated(shards_ > 1);
    first.set_replace(options_.replace);
    first.set_device(options_.device);
    first.set_request_id(request_id_);
    return first;
  }

  absl::Status SendTable(int table, const Source& source, Meter& meter) {
    v1::ImportRequest part;
    part.set_table(table);
    BlockDealer dealer(source.header, shards_);
    while (std::ranges::any_of(lanes_, &Lane::open)) {
      ASSIGN_OR_RETURN(const Block block, source.next());
      if (block.empty()) break;
      ASSIGN_OR_RETURN(const std::vector<Block> shares, Within(origin_, dealer.Deal(block)));
      for (int shard = 0; shard < shards_; ++shard) {
        RETURN_IF_ERROR(Of(shard, lanes_[shard].Send(part, shares[shard])));
        RETURN_IF_ERROR(Of(shard, lanes_[shard].Await(kBlocksInFlight - 1)));
      }
      meter.Add(block);
    }
    return absl::OkStatus();
  }

  absl::Status Commit() {
    v1::ImportRequest last;
    last.set_commit(true);
    // Of clients that import one new name at once, shard 0 picks the one that goes on.
    if (!options_.replace) {
      RETURN_IF_ERROR(Of(0, lanes_[0].Send(last)));
      RETURN_IF_ERROR(Of(0, lanes_[0].Finish()));
    }
    std::vector<ShardStatus> statuses;
    statuses.reserve(shards_);
    for (int shard = 0; shard < shards_; ++shard)
      statuses.push_back({shard, lanes_[shard].Send(last)});
    for (auto& [shard, status] : statuses) {
      if (status.ok()) status = lanes_[shard].Finish();
      if (absl::IsCancelled(status)) break;  // the caller does not want to wait for the others
    }
    return Within(origin_, FirstFailure(statuses, shards_));
  }

  absl::StatusOr<Imported> Result(size_t tables) const {
    Imported imported = {std::vector<Imported::Table>(tables), request_id_, true};
    for (const Lane& lane : lanes_) {
      const v1::ImportReply& reply = lane.reply();
      if (static_cast<size_t>(reply.tables_size()) != tables) {
        return absl::InternalError(
            Cat("the server's reply has ", reply.tables_size(), " tables, not ", tables));
      }
      imported.repeated &= reply.repeated();
      for (int i = 0; i < reply.tables_size(); ++i) {
        const v1::ImportReply::Table& share = reply.tables(i);
        Imported::Table& whole = imported.tables[i];
        ASSIGN_OR_RETURN(const TableInfo info, FromMessage(share.info()));
        AddShare(whole.info, info);
        whole.max_error = std::max(whole.max_error, share.max_error());
        const double weight = static_cast<double>(info.size) /
                              static_cast<double>(std::max<int64_t>(whole.info.size, 1));
        whole.rms_error = std::hypot(std::sqrt(1 - weight) * whole.rms_error,
                                     std::sqrt(weight) * share.rms_error());
      }
    }
    return imported;
  }

  const std::string origin_;
  const ImportOptions& options_;
  const std::string request_id_;
  int shards_ = 0;
  std::vector<Lane> lanes_;
};

// Rounds that go on while one of the tables is on some shards only.
Plan<bool> UntilWhole(const Cluster& cluster, const std::set<std::string>& names,
                      std::chrono::milliseconds delay = {}) {
  Round round = ToEveryShard(cluster, Method::kListTables, Encode(v1::ListTablesRequest()));
  round.delay = delay;
  return {std::move(round), [&cluster, &names](const Replies& replies) -> Plan<bool> {
            RETURN_IF_ERROR(CheckAnswered(replies));
            std::map<std::string, int> shares;
            for (const auto& buffer : replies) {
              ASSIGN_OR_RETURN(const std::vector<TableInfo> tables, DecodeTables(*buffer));
              for (const TableInfo& table : tables) ++shares[table.name];
            }
            for (const auto& [name, count] : shares) {
              if (count == cluster.shards() || !names.contains(name)) continue;
              return UntilWhole(cluster, names, std::chrono::milliseconds(20));
            }
            return true;
          }};
}

// A caller who hears that a table exists will use it, while its importer may still be committing.
void AwaitOtherImport(const Endpoint& to, const std::set<std::string>& names) {
  constexpr Seconds kLongest = std::chrono::seconds(10);  // its importer may have died
  ClientOptions options = *to.options;
  options.timeout = std::min(options.timeout.value_or(kLongest), kLongest);
  Plan<bool> plan = UntilWhole(*to.cluster, names);
  RunHere(*to.cluster, options, plan);
}

}  // namespace

Meter::Meter(const Progress& progress, std::span<const v1::TableHeader> headers)
    : progress_(progress) {
  for (const v1::TableHeader& header : headers) {
    for (const v1::TableHeader::Column& column : header.columns()) {
      const auto dtype = static_cast<DType>(column.dtype());
      if (std::ranges::count(kDTypes, dtype) == 0) continue;
      total_ += ByteSize(dtype, Shape(column.shape().begin(), column.shape().end())).value_or(0);
    }
  }
  Add({});
}

void Meter::Add(const Block& block) {
  for (const NamedTensor& column : block) done_ += column.tensor.bytes();
  if (progress_) progress_(done_, total_);
}

absl::StatusOr<Imported> Import(const Endpoint& to, const std::string& origin,
                                const OpenSources& open, const ImportOptions& options) {
  RETURN_IF_ERROR(CheckReplicable(*to.cluster, /*read_only=*/false));
  const std::string id = options.request_id.empty() ? NewRequestId() : options.request_id;
  absl::StatusOr<Imported> imported;
  std::set<int> applied;
  std::set<std::string> names;
  Transfer transfer(to.options);
  const absl::Status status = transfer.Run(origin, [&]() -> absl::Status {
    ASSIGN_OR_RETURN(std::vector<Source> sources, open(transfer));
    for (const Source& source : sources) names.insert(source.header.name());
    Upload upload(origin, options, id);
    imported = upload.Run(transfer, to, sources);
    upload.AddApplied(applied);
    return imported.status();
  });
  if (status.ok()) return imported;
  if (absl::IsAlreadyExists(status) && to.cluster->shards() > 1) AwaitOtherImport(to, names);
  return WithRequestId(
      PartlyApplied(status, {applied.begin(), applied.end()}, to.cluster->shards()), id);
}

}  // namespace sparseops::client
