#include "server/tables/table.h"

#include <algorithm>
#include <numeric>

#include "kernels/core/unique.h"

namespace sparseops {
namespace {

// Records are initialised this many bytes at a time.
constexpr int64_t kBlockBytes = 4 << 20;

int64_t NextTableId() {
  static std::atomic<int64_t> last = 0;
  return ++last;
}

// The first of `records`, `count` times.
Records Repeated(Records records, int64_t count) {
  records.list = RowList::Consecutive({records.list.layout().base, 0}, count);
  return records;
}

absl::StatusOr<Records> ImportRecords(Stream& stream, const Tensor& host) {
  ASSIGN_OR_RETURN(Tensor scratch, stream.Import(host));
  return Records{.list = RowList::Consecutive(RowsOf(scratch), scratch.dim(0)), .scratch = scratch};
}

}  // namespace

Table::Table(std::string name, TableSpec spec, Device& device, TableResources resources)
    : name_(std::move(name)),
      spec_(std::move(spec)),
      device_(device),
      resources_(resources),
      id_(NextTableId()),
      arena_(device, spec_.record_bytes()) {}

absl::StatusOr<TablePtr> Table::Create(std::string name, TableSpec spec, Device& device,
                                       TableResources resources, Start start) {
  RETURN_IF_ERROR(CheckTableName(name));
  RETURN_IF_ERROR(spec.Check());
  TablePtr table(new Table(std::move(name), std::move(spec), device, resources));
  if (const std::optional<int64_t> rows = table->spec_.rows) {
    table->size_ = *rows;
    table->bytes_ = *rows * table->spec_.record_bytes();
    ASSIGN_OR_RETURN(table->fixed_, device.AllocateRows(table->bytes_));
    if (start == Start::kInitialized) RETURN_IF_ERROR(table->InitializeFixed());
  }
  return table;
}

absl::Status Table::InitializeFixed() {
  if (spec_.init.kind == Initializer::Kind::kZeros) {
    std::vector<std::byte> record(spec_.record_bytes());
    spec_.MakeRecord(std::vector<float>(spec_.dim), record.data());
    const bool all_zero = std::ranges::count(record, std::byte{0}) == std::ssize(record);
    if (all_zero) return absl::OkStatus();  // as the device gave them
  }
  const RowList all = RowList::Consecutive(fixed_layout(), size_);
  const int64_t block = kBlockBytes / std::max<int64_t>(spec_.record_bytes(), sizeof(int64_t));
  Buffer<int64_t> keys;
  for (int64_t first = 0; first < size_; first += block) {
    keys.resize(std::min(block, size_ - first));
    std::iota(keys.begin(), keys.end(), first);
    // A lease for each block frees its scratch, and lets other calls in.
    ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, device_.Lease());
    RETURN_IF_ERROR(Initialize(*stream, keys, all.Slice(first, std::ssize(keys))));
    RETURN_IF_ERROR(stream->Finish());
  }
  return absl::OkStatus();
}

absl::Status Table::Initialize(Stream& stream, std::span<const int64_t> keys,
                               RowList records) const {
  const int64_t block = kBlockBytes / spec_.record_bytes();
  for (int64_t first = 0; first < records.size(); first += block) {
    const int64_t count = std::min(block, records.size() - first);
    ASSIGN_OR_RETURN(const Records initial, InitialRecords(stream, keys.subspan(first, count)));
    RETURN_IF_ERROR(stream.Copy({initial.list, records.Slice(first, count), spec_.record_bytes()}));
  }
  return absl::OkStatus();
}

// `row_of(i, space)` gives row i, and may build it in `space`.
template <typename RowOf>
absl::StatusOr<Records> Table::MakeRecords(Stream& stream, int64_t count, RowOf row_of) const {
  ASSIGN_OR_RETURN(const Tensor host,
                   Tensor::Allocate(DType::kUInt8, {count, spec_.record_bytes()}));
  const Strided records = RowsOf(host);
  resources_.workers.ParallelFor(count, host.bytes(), [&](int64_t begin, int64_t end) {
    Buffer<float> space(spec_.dim);
    for (int64_t i = begin; i < end; ++i) {
      spec_.MakeRecord({row_of(i, space), space.size()}, records.Row<std::byte>(i));
    }
  });
  return ImportRecords(stream, host);
}

absl::StatusOr<Records> Table::InitialRecords(Stream& stream, std::span<const int64_t> keys) const {
  const bool all_alike = spec_.init.kind == Initializer::Kind::kZeros && !keys.empty();
  const auto row_of = [&](int64_t i, std::span<float> row) {
    spec_.init.Fill(keys[i], row);
    return row.data();
  };
  ASSIGN_OR_RETURN(Records records, MakeRecords(stream, all_alike ? 1 : std::ssize(keys), row_of));
  return all_alike ? Repeated(std::move(records), std::ssize(keys)) : std::move(records);
}

absl::StatusOr<Records> Table::RecordsFrom(Stream& stream, RowList rows) const {
  return MakeRecords(stream, rows.size(),
                     [&](int64_t i, std::span<float> /*space*/) { return rows.Row<float>(i); });
}

absl::Status Table::CheckKeys(IndexName name, std::span<const int64_t> keys,
                              std::optional<int64_t> except) const {
  return spec_.rows ? CheckIndices(name, keys, *spec_.rows, except) : absl::OkStatus();
}

absl::StatusOr<Records> Table::Find(Stream& stream, IndexName name, std::span<const int64_t> keys,
                                    Missing missing) const {
  Records found;
  if (spec_.rows) {
    ASSIGN_OR_RETURN(found.list, RowList::Indexed(fixed_layout(), *spec_.rows, name, keys));
    return found;
  }
  found.addresses.resize(keys.size());
  found.list = RowList::At(found.addresses);
  if (index_.Find(keys, found.addresses) == 0) return found;

  Buffer<int64_t> absent;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (found.addresses[i] == 0) absent.push_back(keys[i]);
  }
  if (missing == Missing::kError) return absl::NotFoundError(Cat("key ", absent[0], " has no row"));
  const UniqueKeys distinct = Unique(absent);
  ASSIGN_OR_RETURN(const Records stand_ins, StandIns(stream, distinct.values, missing));
  found.scratch = stand_ins.scratch;
  const uint32_t* stand_in = distinct.inverse.data();
  for (int64_t& address : found.addresses) {
    if (address == 0) address = stand_ins.list.layout().Address(*stand_in++);
  }
  return found;
}

absl::StatusOr<Records> Table::StandIns(Stream& stream, std::span<const int64_t> keys,
                                        Missing missing) const {
  const int64_t count = std::ssize(keys);
  if (missing == Missing::kZeros) {
    const Tensor zeros =
        Tensor::Of(std::vector<uint8_t>(spec_.record_bytes()), {1, spec_.record_bytes()});
    ASSIGN_OR_RETURN(Records records, ImportRecords(stream, zeros));
    return Repeated(std::move(records), count);
  }
  if (spec_.init.kind != Initializer::Kind::kZeros &&
      count * spec_.row_bytes() > resources_.max_scratch_bytes) {
    return absl::ResourceExhaustedError(Cat("the initial rows of ", count, " missing keys need ",
                                            count * spec_.row_bytes(), " bytes, but the limit is ",
                                            resources_.max_scratch_bytes, " (--max-message-size)"));
  }
  return InitialRecords(stream, keys);
}

absl::StatusOr<Table::Reservation> Table::Reserve(Stream& stream, std::span<const int64_t> keys,
                                                  Start start) {
  Reservation reservation;
  Records& records = reservation.records;
  if (spec_.rows) {
    ASSIGN_OR_RETURN(records, Find(stream, {"keys"}, keys, Missing::kError));
    return reservation;
  }
  records.addresses.resize(keys.size());
  records.list = RowList::At(records.addresses);
  const int64_t count = index_.Find(keys, records.addresses);
  if (count == 0) return reservation;
  RETURN_IF_ERROR(Grow(count));

  Buffer<int64_t> new_keys;
  Buffer<int64_t> new_addresses;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (records.addresses[i] != 0) continue;
    records.addresses[i] = arena_.Take();
    reservation.added.push_back({keys[i], records.addresses[i]});
    new_keys.push_back(keys[i]);
    new_addresses.push_back(records.addresses[i]);
  }
  if (start == Start::kInitialized) {
    if (absl::Status status = Initialize(stream, new_keys, RowList::At(new_addresses));
        !status.ok()) {
      Cancel(reservation);
      return status;
    }
  }
  return reservation;
}

absl::Status Table::Grow(int64_t more) {
  if (!index_.HasRoomFor(more)) {
    ASSIGN_OR_RETURN(KeyIndex other, index_.WithRoomFor(more, resources_.host_memory));
    const absl::MutexLock lock(&rows_lock_);  // released before the old index is freed
    std::swap(index_, other);
  }
  const absl::Status status = arena_.Reserve(more);
  bytes_ = index_.bytes() + arena_.bytes();
  return status;
}

void Table::Cancel(Reservation& reservation) {
  for (const KeyIndex::Entry& entry : reservation.added) arena_.Give(entry.address);
  reservation.added.clear();
}

void Table::Publish(Reservation& reservation) {
  index_.Insert(reservation.added);
  size_ += std::ssize(reservation.added);
  reservation.added.clear();
}

void Table::Erase(std::span<const int64_t> keys) {
  for (const int64_t key : keys) {
    if (const int64_t address = index_.Erase(key); address != 0) arena_.Give(address);
  }
  size_ = index_.size();
}

}  // namespace sparseops
