#include "server/tables/table.h"

#include <algorithm>

#include "kernels/base/memory_meter.h"
#include "kernels/base/work_scope.h"
#include "kernels/core/unique.h"
#include "server/rows/fixed_rows.h"
#include "server/rows/keyed_rows.h"

namespace sparseops {
namespace {

// What any table takes beside its rows: this class, its spec, and the rest of its last page.
constexpr int64_t kTableBytes = 8 << 10;

// No other thread can reach a table while it is being created.
struct BeingCreated : PublishAccess {};

absl::Status InitializeFixed(const Table& table, const FixedRows& rows) {
  const int64_t block = kInitializeBytes / std::max<int64_t>(table.layout().record_bytes, 8);
  Buffer<int64_t> keys;
  for (int64_t first = 0; first < rows.size(); first += block) {
    // Leasing a stream for each block frees the block's scratch memory, and lets other calls in.
    ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, table.device().Lease());
    const RecordMaker maker = table.NewRecordMaker(*stream);
    if (maker.InitialIsZeros()) break;  // The memory is zero already.
    keys.resize(std::min(block, rows.size() - first));
    for (int64_t i = 0; i < std::ssize(keys); ++i) keys[i] = table.shard().KeyAt(first + i);
    RETURN_IF_ERROR(maker.Initialize(keys, rows.Slice(first, std::ssize(keys))));
    RETURN_IF_ERROR(stream->Finish());
  }
  return absl::OkStatus();
}

}  // namespace

Table::Table(const std::string& name, const ParsedSpec& spec, Device& device,
             TableResources resources)
    : TableIdentity(name),
      layout_(spec),
      fixed_rows_(spec.rows),
      device_(device),
      resources_(resources),
      spec_(std::make_shared<const ParsedSpec>(spec)),
      defaults_(spec.defaults),
      retention_(resources.shard, resources.host_memory) {}

Table::~Table() { host_memory().Release(kTableBytes); }

absl::StatusOr<TablePtr> Table::Create(const std::string& name, const ParsedSpec& spec,
                                       Device& device, TableResources resources, Start start,
                                       int64_t expected_keys) {
  RETURN_IF_ERROR(CheckTableName(name));
  RETURN_IF_ERROR(spec.Check());
  RETURN_IF_ERROR(resources.host_memory.Reserve(kTableBytes));
  // A lookup may be the last to hold a dropped table, which can take seconds to free.
  TablePtr table(new Table(name, spec, device, resources),
                 [](Table* unused) { WorkScope::RunAside([unused] { delete unused; }); });
  ASSIGN_OR_RETURN(auto recency, table->retention_.Prepare(spec.retention, nullptr, {}, 0));
  table->retention_.Set(spec.retention, recency);

  const int64_t record_bytes = table->layout_.record_bytes;
  if (spec.rows) {
    ASSIGN_OR_RETURN(Memory memory,
                     device.AllocateRows(resources.shard.RowsOf(*spec.rows) * record_bytes));
    table->rows_ =
        std::make_unique<FixedRows>(std::move(memory), record_bytes, resources.shard, *spec.rows);
    if (start != Start::kBlank) RETURN_IF_ERROR(InitializeFixed(*table, *table->rows_->fixed()));
  } else {
    table->rows_ =
        std::make_unique<KeyedRows>(device, record_bytes, resources.shard, resources.host_memory);
    RETURN_IF_ERROR(table->rows_->keyed()->Grow(expected_keys));
  }
  table->Recount(BeingCreated());
  return table;
}

std::shared_ptr<const ParsedSpec> Table::spec() const {
  const absl::ReaderMutexLock lock(&spec_mutex_);
  return spec_;
}

void Table::MakeReadOnly() {
  read_only_ = true;
  // Nothing can refresh the rows, so they must not age, either here or in an export.
  clock_.StopAt(clock_.Now());
}

absl::Status Table::CheckExpectation(const api::Expectation& expected) const {
  if (expected.tag == 0) return absl::OkStatus();
  if (expected.tag != tag() || expected.confirmed > progress_.applied.get()) {
    return absl::FailedPreconditionError(
        "it has been replaced, altered or opened again since the client asked about it");
  }
  progress_.confirmed.Raise(expected.confirmed);
  return absl::OkStatus();
}

absl::Status Table::CheckInitialRecordsFit(int64_t keys, int64_t bytes_so_far) const {
  const bool all_alike = spec()->init.kind == api::Initializer::Kind::kZeros;
  const int64_t bytes = bytes_so_far + (all_alike ? 0 : keys * layout_.record_bytes);
  if (bytes <= resources_.max_scratch_bytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(Cat("the call's initial rows and their slots need ", bytes,
                                          " bytes, but the limit is ", resources_.max_scratch_bytes,
                                          " (4 x --max-message-size)"));
}

absl::StatusOr<Records> Table::Find(const ReadAccess& /*access*/, Stream& stream, IndexName name,
                                    std::span<const int64_t> keys, api::Missing missing) const {
  absl::StatusOr<Records> found = rows_->Find(name, keys);
  if (found.ok() && found->missing > 0) {
    if (absl::Status status = AddStandIns(stream, keys, missing, *found); !status.ok()) {
      found = std::move(status);
    }
  }
  return found;
}

absl::Status Table::AddStandIns(Stream& stream, std::span<const int64_t> keys, api::Missing missing,
                                Records& found) const {
  Buffer<int64_t> absent;
  absent.reserve(found.missing);
  for (size_t i = 0; i < keys.size(); ++i) {
    if (found.addresses[i] == 0) absent.push_back(keys[i]);
  }
  if (missing == api::Missing::kError)
    return absl::NotFoundError(Cat("key ", absent[0], " has no row"));
  const UniqueKeys distinct = Unique(absent);
  const int64_t count = std::ssize(distinct.values);
  if (missing == api::Missing::kInitial) RETURN_IF_ERROR(CheckInitialRecordsFit(count));
  const RecordMaker maker = NewRecordMaker(stream);
  ASSIGN_OR_RETURN(const Records stand_ins, missing == api::Missing::kZeros
                                                ? maker.Zeros(count)
                                                : maker.Initial(distinct.values));
  found.scratch = stand_ins.scratch;
  const uint32_t* stand_in = distinct.inverse.data();
  for (int64_t& address : found.addresses) {
    if (address == 0) address = stand_ins.list.layout().Address(*stand_in++);
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Table::Gather(const ReadAccess& access, Stream& stream,
                                     std::span<const int64_t> keys) const {
  ASSIGN_OR_RETURN(const Records found, Find(access, stream, {"keys"}, keys, api::Missing::kZeros));
  return DownloadRecords(stream, found.list, layout_.record_bytes);
}

void Table::Recount(const WriteAccess& /*access*/) {
  counters_.size = rows_->size();
  counters_.bytes = rows_->bytes() + retention_.bytes();
}

void Table::NotifyObservers(const WriteAccess& access, Stream& stream,
                            std::span<const int64_t> keys) {
  // The observers work for other calls, so the limits of this call do not apply to them.
  const WorkScope::Uninterruptible uninterruptible;
  const MemoryMeter::Unmetered unmetered;
  for (TableObserver* observer : observers_) observer->BeforeChange(access, stream, keys);
}

absl::StatusOr<TableReservation> Table::Reserve(const WriteAccess& access, Stream& stream,
                                                std::span<const int64_t> keys, Start start,
                                                std::optional<Bags> occurrences) {
  TableReservation reservation;
  const auto reserve = [&]() -> absl::Status {
    reservation.keys = keys;
    RETURN_IF_ERROR(retention_.Reserve(std::ssize(keys)));
    ASSIGN_OR_RETURN(const NewKeys fresh, rows_->Reserve(reservation, change_time_));
    if (fresh.keys.empty()) return absl::OkStatus();
    if (occurrences) RETURN_IF_ERROR(retention_.Admit(fresh, *occurrences, reservation));
    if (start == Start::kBlank) return absl::OkStatus();
    return NewRecordMaker(stream).Initialize(fresh.keys, RowList::At(fresh.addresses));
  };
  absl::Status status = Refusable(reserve);
  if (absl::IsResourceExhausted(status) && !observers_.empty()) {
    // A change has a better claim to memory than an export.
    Cancel(access, reservation);
    for (TableObserver* observer : observers_) {
      const MemoryMeter::Unmetered counted_by_observer;
      observer->GiveUp(status);
    }
    status = Refusable(reserve);
  }
  if (!status.ok()) {
    Cancel(access, reservation);
    return status;
  }
  NotifyObservers(access, stream, keys);
  return reservation;
}

void Table::Cancel(const WriteAccess& access, TableReservation& reservation) {
  const MemoryMeter::NoThrow no_throw;
  rows_->Release(reservation);
  reservation = {};
  Recount(access);
}

void Table::Publish(const PublishAccess& access, Stream& stream, TableReservation& reservation) {
  if (!keyed()) return;  // Its keys and its size never change.
  const Buffer<int64_t> excess = retention_.Publish(reservation, size(), change_time_);
  rows_->Publish(reservation);
  if (!excess.empty()) Erase(access, stream, excess, /*evicts=*/true);
  Cancel(access, reservation);  // Only the discarded records are left in it.
}

void Table::Erase(const PublishAccess& access, Stream& stream, std::span<const int64_t> keys,
                  bool evicts) {
  NotifyObservers(access, stream, keys);
  KeyedRows& rows = *rows_->keyed();
  rows.Erase(keys);
  retention_.Forget(keys);
  if (evicts) counters_.evictions += std::ssize(keys);
  Recount(access);
  if (rows.arena().IsWasteful()) upkeep_.due = 0;
}

absl::StatusOr<Table::Alteration> Table::PrepareAlter(const WriteAccess& /*access*/,
                                                      ParsedSpec spec,
                                                      RetentionPolicy::Order order) {
  RETURN_IF_ERROR(spec.Check());
  ASSIGN_OR_RETURN(std::shared_ptr<Recency> recency,
                   retention_.Prepare(spec.retention, rows_->keyed(), order, change_time_));
  return Alteration{std::make_shared<const ParsedSpec>(std::move(spec)), std::move(recency)};
}

void Table::Alter(const PublishAccess& access, Alteration& alteration) {
  defaults_ = alteration.spec->defaults;
  retention_.Set(alteration.spec->retention, alteration.recency);
  {
    const absl::MutexLock lock(&spec_mutex_);
    std::swap(alteration.spec, spec_);
  }
  RenewTag();
  upkeep_.due = 0;
  Recount(access);
}

}  // namespace sparseops
