#include "server/tables/table.h"

#include <algorithm>
#include <random>

#include "kernels/base/work_scope.h"
#include "kernels/core/unique.h"
#include "server/rows/row_entry.h"

namespace sparseops {
namespace {

// Records are initialised this many bytes at a time.
constexpr int64_t kBlockBytes = 4 << 20;

// What any table takes beside its rows: this class, its spec, and the rest of its last page.
constexpr int64_t kTableBytes = 8 << 10;

int64_t NextTableId() {
  static std::atomic<int64_t> last = 0;
  return ++last;
}

absl::StatusOr<Tensor> CopyToHost(Stream& stream, RowList rows, int64_t bytes) {
  ASSIGN_OR_RETURN(const Tensor copy, stream.Allocate(DType::kUInt8, {rows.size(), bytes}));
  RETURN_IF_ERROR(stream.Copy({rows, RowList::Consecutive(RowsOf(copy), rows.size()), bytes}));
  return stream.Export(copy);
}

}  // namespace

Table::Table(std::string name, TableSpec spec, Device& device, TableResources resources)
    : name_(&*names_.insert(std::move(name)).first),
      layout_(spec),
      fixed_rows_(spec.rows),
      device_(device),
      resources_(resources),
      id_(NextTableId()),
      tag_(NewTag()),
      spec_(std::make_shared<const TableSpec>(std::move(spec))),
      defaults_(spec_->defaults),
      arena_(device, layout_.record_bytes) {
  if (this->spec()->retention.evicts()) recency_ = std::make_shared<Recency>();
}

Table::~Table() { host_memory().Release(kTableBytes); }

uint64_t Table::NewTag() {
  thread_local std::mt19937_64 random(uint64_t{std::random_device()()} << 32 |
                                      std::random_device()());
  return random() | 1;
}

absl::StatusOr<TablePtr> Table::Create(std::string name, TableSpec spec, Device& device,
                                       TableResources resources, Start start) {
  RETURN_IF_ERROR(CheckTableName(name));
  RETURN_IF_ERROR(spec.Check());
  RETURN_IF_ERROR(resources.host_memory.Reserve(kTableBytes));
  // A lookup may be the last to hold a dropped table, which can take seconds to free.
  TablePtr table(new Table(std::move(name), std::move(spec), device, resources),
                 [](Table* unused) { WorkScope::RunAside([unused] { delete unused; }); });
  RETURN_IF_ERROR(table->CheckShare(table->spec()->retention));
  if (const std::optional<int64_t> rows = table->fixed_rows_) {
    table->counters_.size = table->shard().RowsOf(*rows);
    table->counters_.bytes = table->size() * table->layout_.record_bytes;
    ASSIGN_OR_RETURN(table->fixed_, device.AllocateRows(table->counters_.bytes));
    if (start == Start::kInitialized) RETURN_IF_ERROR(table->InitializeFixed());
  }
  return table;
}

absl::Status Table::CheckShare(const Retention& retention) const {
  if (!retention.max_rows || *retention.max_rows >= shard().count) return absl::OkStatus();
  return Invalid("max_rows = ", *retention.max_rows, " is the total of ", shard().count,
                 " shards, so it must be at least that");
}

std::optional<int64_t> Table::MaxRows() const {
  const std::optional<int64_t> total = spec()->retention.max_rows;
  return total ? std::optional(shard().PartOf(*total)) : std::nullopt;
}

absl::Status Table::InitializeFixed() {
  const RowList all = RowList::Consecutive(fixed_layout(), size());
  const int64_t block = kBlockBytes / std::max<int64_t>(layout_.record_bytes, sizeof(int64_t));
  Buffer<int64_t> keys;
  for (int64_t first = 0; first < size(); first += block) {
    // A lease for each block frees its scratch, and lets other calls in.
    ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, device_.Lease());
    if (RecordMaker(*spec(), *stream, workers()).InitialIsZeros()) break;  // as they were given
    keys.resize(std::min(block, size() - first));
    for (int64_t i = 0; i < std::ssize(keys); ++i) keys[i] = shard().KeyAt(first + i);
    RETURN_IF_ERROR(Initialize(*stream, keys, all.Slice(first, std::ssize(keys))));
    RETURN_IF_ERROR(stream->Finish());
  }
  return absl::OkStatus();
}

absl::Status Table::Initialize(Stream& stream, std::span<const int64_t> keys,
                               RowList records) const {
  const std::shared_ptr<const TableSpec> current = spec();
  const RecordMaker maker(*current, stream, workers());
  const int64_t block = kBlockBytes / layout_.record_bytes;
  for (int64_t first = 0; first < records.size(); first += block) {
    const int64_t count = std::min(block, records.size() - first);
    ASSIGN_OR_RETURN(const Records initial, maker.Initial(keys.subspan(first, count)));
    RETURN_IF_ERROR(stream.Copy({initial.list, records.Slice(first, count), layout_.record_bytes}));
  }
  return absl::OkStatus();
}

void Table::MakeReadOnly() {
  read_only_ = true;
  StopClockAt(Clock());  // nothing can refresh its rows, so they do not age, in an export either
}

void Table::StopClockAt(int64_t time) {
  clock_stopped_ = true;
  change_time_ = time;
}

void Table::StartClock(int64_t time) {
  clock_stopped_ = false;
  change_time_ = time;
  clock_zero_ = std::chrono::steady_clock::now() - std::chrono::nanoseconds(time);
}

int64_t Table::Clock() const {
  if (clock_stopped_) return change_time_;
  return std::chrono::nanoseconds(std::chrono::steady_clock::now() - clock_zero_).count();
}

std::shared_ptr<const TableSpec> Table::spec() const {
  const absl::ReaderMutexLock lock(&spec_lock_);
  return spec_;
}

TableState Table::State() const { return {*spec(), step(), Clock()}; }

absl::Status Table::Meet(const Expectation& expected) const {
  if (expected.tag == 0) return absl::OkStatus();
  if (expected.tag != tag_ || expected.confirmed > progress_.applied.get()) {
    return absl::FailedPreconditionError(
        "it has been replaced, altered or opened again since the client asked about it");
  }
  progress_.confirmed.Raise(expected.confirmed);
  return absl::OkStatus();
}

absl::Status Table::CheckKeys(IndexName name, std::span<const int64_t> keys,
                              std::optional<int64_t> except) const {
  if (fixed_rows_) RETURN_IF_ERROR(CheckIndices(name, keys, *fixed_rows_, except));
  if (shard().whole()) return absl::OkStatus();
  for (size_t i = 0; i < keys.size(); ++i) {
    if (shard().Owns(keys[i]) || keys[i] == except) continue;
    return Invalid(name.input, "[", name.first_position + i, "] = ", keys[i], " belongs to shard ",
                   ShardOf(keys[i], shard().count), ", but this server is shard ", shard(),
                   "; connect with the addresses of all shards");
  }
  return absl::OkStatus();
}

absl::Status Table::CheckLargestKey(uint64_t key) const {
  if (!fixed_rows_ || key < static_cast<uint64_t>(*fixed_rows_)) return absl::OkStatus();
  return Invalid("key ", static_cast<int64_t>(key), " is not in [0, ", *fixed_rows_, ")");
}

absl::StatusOr<Records> Table::Find(Stream& stream, IndexName name, std::span<const int64_t> keys,
                                    Missing missing) const {
  Records found;
  if (fixed_rows_ && shard().whole()) {
    ASSIGN_OR_RETURN(found.list, RowList::Indexed(fixed_layout(), *fixed_rows_, name, keys));
    return found;
  }
  RETURN_IF_ERROR(CheckKeys(name, keys));
  found.addresses.resize(keys.size());
  found.list = RowList::At(found.addresses);
  if (fixed_rows_) {
    std::ranges::transform(keys, found.addresses.begin(),
                           [rows = fixed_layout(), share = shard()](int64_t key) {
                             return rows.Address(share.RowOf(key));
                           });
    return found;
  }
  found.missing = index_.Find(keys, found.addresses);
  for (int64_t& entry : found.addresses) entry = AddressIn(entry);
  if (found.missing == 0) return found;

  Buffer<int64_t> absent;
  absent.reserve(found.missing);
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

absl::StatusOr<Tensor> Table::Gather(Stream& stream, std::span<const int64_t> keys) const {
  ASSIGN_OR_RETURN(const Records found, Find(stream, {"keys"}, keys, Missing::kZeros));
  return CopyToHost(stream, found.list, layout_.record_bytes);
}

absl::StatusOr<Tensor> Table::Gather(Stream& stream, int64_t first, int64_t count) const {
  ASSIGN_OR_RETURN(const Tensor run,
                   CopyToHost(stream, RunAt(first), count * layout_.record_bytes));
  return run.Reshaped({count, layout_.record_bytes});
}

absl::StatusOr<Records> Table::StandIns(Stream& stream, std::span<const int64_t> keys,
                                        Missing missing) const {
  const std::shared_ptr<const TableSpec> current = spec();
  const RecordMaker maker(*current, stream, workers());
  if (missing == Missing::kZeros) return maker.Zeros(std::ssize(keys));
  RETURN_IF_ERROR(AdmitInitialRecords(std::ssize(keys)));
  return maker.Initial(keys);
}

absl::Status Table::AdmitInitialRecords(int64_t keys, int64_t bytes_so_far) const {
  const bool all_alike = spec()->init.kind == Initializer::Kind::kZeros;
  const int64_t bytes = bytes_so_far + (all_alike ? 0 : keys * layout_.record_bytes);
  if (bytes <= resources_.max_scratch_bytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(Cat("the call's initial rows and their slots need ", bytes,
                                          " bytes, but the limit is ", resources_.max_scratch_bytes,
                                          " (4 x --max-message-size)"));
}

}  // namespace sparseops
