#include "client/cpp/internal/download.h"

#include <algorithm>
#include <cstring>
#include <queue>

#include "client/cpp/internal/encoding.h"
#include "client/cpp/internal/fan_out.h"
#include "common/checkpoint/shares.h"
#include "common/wire/codec.h"

namespace sparseops::client {
namespace {

absl::Status MalformedExport() { return absl::InternalError("the server's export is malformed"); }

bool IsOfCandidates(const Block& block) { return block[0].name == "candidates"; }

bool HasEvenColumns(const Block& block) {
  return !block.empty() && std::ranges::all_of(block, [&](const NamedTensor& column) {
    return column.tensor.rank() > 0 && column.tensor.dim(0) == block[0].tensor.dim(0);
  });
}

bool HaveSameColumns(const Block& a, const Block& b) {
  return std::ranges::equal(a, b, [](const NamedTensor& x, const NamedTensor& y) {
    return x.name == y.name && x.tensor.dtype() == y.tensor.dtype() &&
           x.tensor.size(1) == y.tensor.size(1);
  });
}

// Returns an uninitialised block that has the columns of `model` and `count` entries.
absl::StatusOr<Block> AllocateLike(Block model, int64_t count) {
  for (NamedTensor& column : model) {
    Shape shape = column.tensor.shape();
    shape[0] = count;
    ASSIGN_OR_RETURN(column.tensor, Tensor::Allocate(column.tensor.dtype(), shape));
  }
  return model;
}

void Truncate(Block& block, int64_t count) {
  for (NamedTensor& column : block) {
    Shape shape = column.tensor.shape();
    shape[0] = count;
    column.tensor = column.tensor.Reshaped(shape);
  }
}

}  // namespace

absl::StatusOr<std::shared_ptr<Download>> Download::Begin(Transfer& transfer, const Endpoint& from,
                                                          const v1::ExportRequest& request) {
  const std::shared_ptr<Download> download(new Download);
  const int shards = from.cluster->shards();
  for (int shard = 0; shard < shards; ++shard) {
    ASSIGN_OR_RETURN(auto stream, transfer.Start(from, shard, Rpc::kExport));
    RETURN_IF_ERROR(stream->Write(Encode(request), /*last=*/true).status());
    download->cursors_.push_back({std::move(stream)});
  }
  std::vector<v1::TablesPart> firsts(shards);
  for (int shard = 0; shard < shards; ++shard) {
    Cursor& cursor = download->cursors_[shard];
    v1::TablesPart& first = firsts[shard];
    ASSIGN_OR_RETURN(const auto message, cursor.stream->Read());
    if (message) RETURN_IF_ERROR(DecodeReply(*message, first).status());
    if (first.headers_size() != request.tables_size() ||
        first.origins_size() > first.headers_size()) {
      return MalformedExport();
    }
    RETURN_IF_ERROR(CheckReplicable(*from.cluster, first.read_only()));
    if (first.shards() > shards && !request.keys_only()) {
      return absl::FailedPreconditionError(
          Cat("the server is one of ", first.shards(), " shards; connect to them all to export"));
    }
    cursor.headers.assign(first.headers().begin(), first.headers().end());
    if (shard == 0) download->headers_ = cursor.headers;
    if (shard > 0) RETURN_IF_ERROR(download->AddShare(firsts[0], first));
  }
  download->origins_.assign(firsts[0].origins().begin(), firsts[0].origins().end());
  return download;
}

absl::Status Download::AddShare(const v1::TablesPart& first, const v1::TablesPart& share) {
  for (int table = 0; table < share.headers_size(); ++table) {
    v1::TableHeader& whole = headers_[table];
    const v1::TableHeader& part = share.headers(table);
    if (table >= std::min(first.origins_size(), share.origins_size())) return MalformedExport();
    if (share.origins(table) != first.origins(table) || part.spec().dim() != whole.spec().dim() ||
        part.spec().rows() != whole.spec().rows()) {
      return absl::UnavailableError(
          Cat("the shards hold different versions of table ", Quoted(whole.name())));
    }
    whole.set_step(std::max(whole.step(), part.step()));
    whole.set_clock(std::max(whole.clock(), part.clock()));
    for (const v1::TableHeader::Column& column : part.columns()) {
      auto& columns = *whole.mutable_columns();
      const auto known = std::find_if(columns.begin(), columns.end(), [&](const auto& other) {
        return other.name() == column.name();
      });
      if (known == columns.end()) {
        *columns.Add() = column;
      } else if (known->shape().empty() || column.shape().empty()) {
        return MalformedExport();
      } else {
        known->set_shape(0, known->shape(0) + column.shape(0));
      }
    }
  }
  return absl::OkStatus();
}

absl::Status Download::Cursor::Fill() {
  while (block.empty() || position == block[0].tensor.dim(0)) {
    block.clear();
    position = 0;
    ASSIGN_OR_RETURN(const auto message, stream->Read());
    if (!message) break;
    v1::TablesPart part;
    ASSIGN_OR_RETURN(Block next, DecodeReply(*message, part));
    if (!HasEvenColumns(next)) return MalformedExport();
    block = std::move(next);
    if (std::exchange(table, part.table()) != part.table()) entries_done = 0;
  }
  return absl::OkStatus();
}

bool Download::Cursor::Has(int wanted_table, bool candidates) const {
  return !block.empty() && table == wanted_table && IsOfCandidates(block) == candidates;
}

int64_t Download::KeyAt(size_t shard) const {
  const Cursor& cursor = cursors_[shard];
  const Tensor* keys = FindKeys(cursor.block);
  if (keys != nullptr) return *RowsOf(*keys).Row<int64_t>(cursor.position);
  return Shard{static_cast<int64_t>(shard), std::ssize(cursors_)}.KeyAt(cursor.entries_done);
}

absl::StatusOr<Block> Download::Merge(int table, bool candidates) {
  using Head = std::pair<int64_t, size_t>;  // a shard's next key, and the shard
  std::priority_queue<Head, std::vector<Head>, std::greater<>> heads;
  for (size_t shard = 0; shard < cursors_.size(); ++shard) {
    if (cursors_[shard].Has(table, candidates)) heads.emplace(KeyAt(shard), shard);
  }
  if (heads.empty()) return Block();

  const Block& model = cursors_[heads.top().second].block;
  int64_t entry_bytes = 0;
  for (const NamedTensor& column : model) entry_bytes += RowsOf(column.tensor).stride;
  const int64_t capacity = EntriesPerBlock(entry_bytes);
  ASSIGN_OR_RETURN(Block merged, AllocateLike(model, capacity));
  const auto changed = std::ranges::find(merged, "changed", &NamedTensor::name);
  std::vector<bool> checked(cursors_.size());  // whether each shard's columns have been compared
  int64_t count = 0;
  for (; count < capacity && !heads.empty(); ++count) {
    const size_t shard = heads.top().second;
    heads.pop();
    Cursor& cursor = cursors_[shard];
    if ((!checked[shard] || cursor.position == 0) && !HaveSameColumns(cursor.block, merged)) {
      return absl::FailedPreconditionError(
          Cat("the shards differ in the settings of table ", Quoted(headers_[table].name())));
    }
    checked[shard] = true;
    for (size_t column = 0; column < merged.size(); ++column) {
      const Strided to = RowsOf(merged[column].tensor);
      const Strided from = RowsOf(cursor.block[column].tensor);
      std::memcpy(to.Row<void>(count), from.Row<void>(cursor.position), to.stride);
    }
    // Each shard has its own clock. Shifting the time to the merged clock keeps the row's age.
    if (changed != merged.end() && changed->tensor.dtype() == DType::kInt64) {
      *RowsOf(changed->tensor).Row<int64_t>(count) +=
          headers_[table].clock() - cursor.headers[table].clock();
    }
    ++cursor.position;
    ++cursor.entries_done;
    RETURN_IF_ERROR(cursor.Fill());
    if (cursor.Has(table, candidates)) heads.emplace(KeyAt(shard), shard);
  }
  Truncate(merged, count);
  return merged;
}

absl::StatusOr<Block> Download::Next(int table) {
  for (Cursor& cursor : cursors_) RETURN_IF_ERROR(cursor.Fill());
  if (cursors_.size() == 1) {
    return cursors_[0].table == table ? std::exchange(cursors_[0].block, {}) : Block();
  }
  ASSIGN_OR_RETURN(Block rows, Merge(table, /*candidates=*/false));
  return rows.empty() ? Merge(table, /*candidates=*/true) : rows;
}

}  // namespace sparseops::client
