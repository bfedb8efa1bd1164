#include "client/cpp/internal/upload.h"

#include <cmath>
#include <set>

#include "client/cpp/internal/encoding.h"
#include "client/cpp/internal/fan_out.h"
#include "common/checkpoint/shares.h"
#include "common/sharding/whole_table.h"
#include "sparseops/client.h"

namespace sparseops::client {
namespace {

constexpr int kBlocksInFlight = 8;
constexpr size_t kHeaderBytesPerMessage = 512 << 10;

using Role = api::ImportCommit::Role;

// The import stream to one shard.
class ImportStream {
 public:
  ImportStream(int shard, std::shared_ptr<MessageStream> stream)
      : shard_(shard), stream_(std::move(stream)) {}

  int shard() const { return shard_; }
  bool applied() const { return applied_; }
  // The last reply that was not just an acknowledgement.
  const v1::ImportReply& reply() const { return reply_; }

  absl::Status Send(const v1::ImportRequest& message, const Block& block = {}) {
    ASSIGN_OR_RETURN(const bool open,
                     stream_->Write(Encode(message, block), /*last=*/message.commit()));
    if (!block.empty()) ++unacknowledged_;
    return open ? absl::OkStatus() : ReadWhile([] { return true; });
  }

  absl::Status Commit(const api::ImportCommit& commit) {
    v1::ImportRequest message;
    ToWire(commit, message);
    stream_->MarkCommitting();
    return Send(message);
  }

  // Waits until no more than `allowed` blocks are unacknowledged.
  absl::Status AwaitBlocks(int allowed) {
    return ReadWhile([&] { return unacknowledged_ > allowed; });
  }
  absl::Status AwaitPrepared() {
    return ReadWhile([&] { return !reply_.prepared(); });
  }

  absl::Status Finish() {
    while (!ended_) RETURN_IF_ERROR(ReadReply());
    return absl::OkStatus();
  }

 private:
  absl::Status ReadWhile(absl::FunctionRef<bool()> waiting) {
    while (!ended_ && waiting()) RETURN_IF_ERROR(ReadReply());
    return ended_ ? absl::InternalError("the server ended the import early") : absl::OkStatus();
  }

  absl::Status ReadReply() {
    ASSIGN_OR_RETURN(const auto received, stream_->Read());
    ended_ = !received;
    --unacknowledged_;
    if (!received || received->size() == 0) return absl::OkStatus();
    reply_.Clear();
    RETURN_IF_ERROR(DecodeReply(*received, reply_).status());
    applied_ = !reply_.tables().empty();
    return absl::OkStatus();
  }

  int shard_;
  std::shared_ptr<MessageStream> stream_;
  bool ended_ = false;
  bool applied_ = false;
  int64_t unacknowledged_ = 0;
  v1::ImportReply reply_;
};

// One attempt at an import into all the shards.
class Upload {
 public:
  Upload(std::string subject, const ImportOptions& options, std::string request_id,
         const Restoration* restoration)
      : subject_(std::move(subject)),
        options_(options),
        request_id_(std::move(request_id)),
        restoration_(restoration) {}

  absl::StatusOr<Imported> Run(Transfer& transfer, const Endpoint& to,
                               std::span<TableSource> sources) {
    shards_ = to.cluster->shards();
    std::vector<v1::TableHeader> headers;
    for (const TableSource& source : sources) headers.push_back(source.header);
    for (int shard = 0; shard < shards_; ++shard) {
      if (restoration_ != nullptr && shard != restoration_->shard) continue;
      ASSIGN_OR_RETURN(auto started, Within(subject_, transfer.Start(to, shard, Rpc::kImport)));
      RETURN_IF_ERROR(InShard(shard, SendHeaders(streams_.emplace_back(shard, started), headers)));
    }
    ProgressMeter meter(options_.progress, headers);
    for (size_t table = 0; table < sources.size(); ++table) {
      RETURN_IF_ERROR(SendTable(static_cast<int>(table), sources[table], meter));
    }

    // A source checks its file as it gives its last block, so none can fail after this.
    for (ImportStream& stream : streams_) {
      RETURN_IF_ERROR(InShard(stream.shard(), stream.AwaitBlocks(0)));
    }
    if (shards_ > 1) RETURN_IF_ERROR(Prepare());
    for (const TableSource& source : sources) {
      if (source.confirm) RETURN_IF_ERROR(source.confirm());
    }
    RETURN_IF_ERROR(Commit());
    return Within(subject_, Result(sources.size()));
  }

  void AddApplied(std::set<int>& shards) const {
    for (const ImportStream& stream : streams_) {
      if (stream.applied()) shards.insert(stream.shard());
    }
  }

 private:
  absl::Status InShard(int shard, const absl::Status& status) const {
    const ShardStatus statuses[] = {{shard, status}};
    return Within(subject_, FirstFailure(statuses, shards_));
  }

  absl::Status SendHeaders(ImportStream& stream, std::span<const v1::TableHeader> headers) const {
    v1::ImportRequest part;
    part.set_estimated(shards_ > 1);
    part.set_replace(options_.replace);
    part.set_device(options_.device);
    part.set_request_id(request_id_);
    size_t bytes = 0;
    for (const v1::TableHeader& header : headers) {
      if (bytes > kHeaderBytesPerMessage) {
        part.set_more_headers(true);
        RETURN_IF_ERROR(stream.Send(std::exchange(part, {})));
        bytes = 0;
      }
      bytes += (*part.add_headers() = ShareOf(header, {stream.shard(), shards_})).ByteSizeLong();
    }
    return stream.Send(part);
  }

  absl::Status SendTable(int table, const TableSource& source, ProgressMeter& meter) {
    v1::ImportRequest part;
    part.set_table(table);
    BlockSplitter splitter(source.header, shards_);
    while (true) {
      ASSIGN_OR_RETURN(const Block block, source.next());
      if (block.empty()) return absl::OkStatus();
      ASSIGN_OR_RETURN(const std::vector<Block> shares, Within(subject_, splitter.Split(block)));
      for (ImportStream& stream : streams_) {
        RETURN_IF_ERROR(InShard(stream.shard(), stream.Send(part, shares[stream.shard()])));
        RETURN_IF_ERROR(InShard(stream.shard(), stream.AwaitBlocks(kBlocksInFlight - 1)));
      }
      meter.Add(block);
    }
  }

  absl::Status Prepare() {
    v1::ImportRequest prepare;
    prepare.set_prepare(true);
    for (ImportStream& stream : streams_) {
      RETURN_IF_ERROR(InShard(stream.shard(), stream.Send(prepare)));
    }
    for (ImportStream& stream : streams_) {
      RETURN_IF_ERROR(InShard(stream.shard(), stream.AwaitPrepared()));
    }
    return absl::OkStatus();
  }

  api::ImportCommit FirstCommit() const {
    if (restoration_ != nullptr) return {Role::kRestore, restoration_->identities};
    // The new version must be above that of every shard, even if the first has lost the table.
    api::ImportCommit commit;
    for (const ImportStream& stream : streams_) {
      for (int table = 0; table < stream.reply().versions_size(); ++table) {
        if (table == std::ssize(commit.tables)) commit.tables.push_back({NewOrigin()});
        int64_t& version = commit.tables[table].version;
        version = std::max(version, stream.reply().versions(table) + 1);
      }
    }
    return commit;
  }

  // The first shard commits first, which puts concurrent imports in one order. The others then take
  // the identities that it gave the tables.
  absl::Status Commit() {
    ImportStream& leader = streams_.front();
    api::ImportCommit commit = FirstCommit();
    RETURN_IF_ERROR(InShard(leader.shard(), leader.Commit(commit)));
    RETURN_IF_ERROR(InShard(leader.shard(), leader.Finish()));
    ASSIGN_OR_RETURN(const api::ImportReply first, FromWire(leader.reply()));
    commit.role = Role::kFollow;
    for (size_t table = 0; table < std::min(commit.tables.size(), first.tables.size()); ++table) {
      commit.tables[table].origin = first.tables[table].info.share.origin;
      commit.tables[table].version = first.tables[table].info.version;
    }

    std::vector<ShardStatus> statuses;
    for (ImportStream& stream : std::span(streams_).subspan(1)) {
      statuses.push_back({stream.shard(), stream.Commit(commit)});
    }
    for (auto& [shard, status] : statuses) {
      if (status.ok()) status = streams_[shard].Finish();
      if (absl::IsCancelled(status)) break;  // the caller does not want to wait for the others
    }
    return Within(subject_, FirstFailure(statuses, shards_));
  }

  absl::StatusOr<Imported> Result(size_t tables) const {
    Imported imported = {std::vector<Imported::Table>(tables), request_id_, true};
    for (const ImportStream& stream : streams_) {
      ASSIGN_OR_RETURN(const api::ImportReply reply, FromWire(stream.reply()));
      if (reply.tables.size() != tables) {
        return absl::InternalError(
            Cat("the server's reply has ", reply.tables.size(), " tables, not ", tables));
      }
      imported.repeated &= reply.repeated;
      for (size_t i = 0; i < tables; ++i) {
        const auto& [info, max_error, rms_error] = reply.tables[i];
        Imported::Table& whole = imported.tables[i];
        sharding::AddShare(whole.info, info);
        whole.max_error = std::max(whole.max_error, max_error);
        const double weight = static_cast<double>(info.size) /
                              static_cast<double>(std::max<int64_t>(whole.info.size, 1));
        whole.rms_error =
            std::hypot(std::sqrt(1 - weight) * whole.rms_error, std::sqrt(weight) * rms_error);
      }
    }
    return imported;
  }

  const std::string subject_;
  const ImportOptions& options_;
  const std::string request_id_;
  const Restoration* const restoration_;
  int shards_ = 0;
  std::vector<ImportStream> streams_;
};

}  // namespace

ProgressMeter::ProgressMeter(const Progress& progress, std::span<const v1::TableHeader> headers)
    : progress_(progress) {
  for (const v1::TableHeader& header : headers) {
    for (const v1::TableHeader::Column& column : header.columns()) {
      const absl::StatusOr<api::Column> valid = FromWire(column);
      if (valid.ok()) total_ += *ByteSize(valid->dtype, valid->shape);
    }
  }
  Add({});
}

void ProgressMeter::Add(const Block& block) {
  for (const NamedTensor& column : block) done_ += column.tensor.bytes();
  if (progress_) progress_(done_, total_);
}

absl::StatusOr<Imported> Import(const Endpoint& to, const std::string& subject,
                                const OpenSources& open, const ImportOptions& options,
                                const Restoration* restoration) {
  RETURN_IF_ERROR(CheckReplicable(*to.cluster, /*read_only=*/false));
  const std::string id = options.request_id.empty() ? NewRequestId() : options.request_id;
  absl::StatusOr<Imported> imported;
  std::set<int> applied;
  Transfer transfer(to.options);
  const absl::Status status = transfer.Run(subject, [&]() -> absl::Status {
    ASSIGN_OR_RETURN(std::vector<TableSource> sources, open(transfer));
    Upload upload(subject, options, id, restoration);
    imported = upload.Run(transfer, to, sources);
    upload.AddApplied(applied);
    return imported.status();
  });
  if (status.ok()) return imported;
  return WithRequestId(
      PartlyApplied(status, {applied.begin(), applied.end()}, to.cluster->shards()), id);
}

}  // namespace sparseops::client
