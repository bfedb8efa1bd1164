#include "server/engine/rows.h"

#include "kernels/base/memory_meter.h"
#include "kernels/core/unique.h"
#include "server/engine/batch.h"

namespace sparseops {
namespace {

// Overwrites whole records, or one slot of each.
class Overwrite final : public Change {
 public:
  // Without `rows`, the records go back to their initial values.
  Overwrite(Table& table, const Tensor& keys, api::RecordField field, std::optional<Tensor> rows,
            Bounds bounds = {})
      : table_(table),
        given_keys_(keys),
        keys_(Unique(keys.span<int64_t>())),
        field_(field),
        rows_(std::move(rows)),
        bounds_(bounds) {
    last_row_.resize(keys_.values.size());
    for (int64_t i = 0; i < keys.size(); ++i) last_row_[keys_.inverse[i]] = i;
  }

  int64_t distinct_keys() const { return std::ssize(keys_.values); }

  absl::Status Reserve(const WriterLocks& locks) override {
    return InTable(table_, ReserveOn(locks, locks.StreamOf(table_)));
  }

  Actions Describe() override {
    const stored::Ints keys = given_keys_.span<int64_t>();
    if (!rows_) return {{&table_, stored::Delete{keys}}};
    return {{&table_,
             stored::Write{std::string(field_.slot), keys, rows_->span<float>(), stored::kRules}}};
  }

  absl::Status Apply(const PublishLocks& locks) override {
    const int64_t bytes = whole() ? table_.layout().record_bytes : table_.layout().slot_bytes();
    const RowList to = reservation_.records.list.Shifted(field_.offset);
    Stream& stream = locks.StreamOf(table_);
    RETURN_IF_ERROR(stream.Copy({source_.list, to, bytes}));
    table_.bounds(locks).Include(bounds_);
    table_.Publish(locks, stream, reservation_);
    return absl::OkStatus();
  }

  void Cancel(const WriterLocks& locks) override { table_.Cancel(locks, reservation_); }

 private:
  bool whole() const { return field_.slot.empty(); }

  absl::Status ReserveOn(const WriteAccess& access, Stream& stream) {
    ASSIGN_OR_RETURN(source_, Source(stream));
    ASSIGN_OR_RETURN(reservation_,
                     table_.Reserve(access, stream, keys_.values,
                                    whole() ? Table::Start::kBlank : Table::Start::kInitialized));
    return absl::OkStatus();
  }

  absl::StatusOr<Records> Source(Stream& stream) const {
    const RecordMaker maker = table_.NewRecordMaker(stream);
    if (!rows_) return maker.Initial(keys_.values);
    ASSIGN_OR_RETURN(const Tensor rows, whole() ? *rows_ : stream.ToDevice(*rows_));
    ASSIGN_OR_RETURN(const RowList last,
                     RowList::Indexed(RowsOf(rows), rows.dim(0), {"rows"}, last_row_));
    if (whole()) return maker.From(last);
    return Records{.list = last, .scratch = rows};
  }

  Table& table_;
  const Tensor given_keys_;
  const UniqueKeys keys_;
  const api::RecordField field_;
  const std::optional<Tensor> rows_;
  const Bounds bounds_;
  Buffer<int64_t> last_row_;  // If a key is repeated, its last row counts.
  Records source_;
  TableReservation reservation_;
};

std::unique_ptr<Overwrite> NewReset(Table& table, const Tensor& keys) {
  return std::make_unique<Overwrite>(table, keys, api::RecordField{.width = table.layout().dim},
                                     std::nullopt);
}

absl::StatusOr<std::unique_ptr<Change>> NewWrite(Table& table, const api::RowsRequest& request,
                                                 bool from_log) {
  ASSIGN_OR_RETURN(const Tensor keys,
                   api::CheckRowKeys(table.Traits(), request, /*is_write=*/true));
  ASSIGN_OR_RETURN(const api::RecordField field, api::CheckWriteShape(table.layout(), request));
  const absl::StatusOr<Bounds> bounds = api::CheckWriteValues(*table.spec(), request);
  if (!from_log) RETURN_IF_ERROR(bounds.status());
  return std::make_unique<Overwrite>(table, keys, field, request.rows,
                                     bounds.value_or(Bounds::Unknown()));
}

// Removes rows from a keyed table.
class Erase final : public Change {
 public:
  Erase(Table& table, Tensor keys, bool evicts)
      : table_(table), keys_(std::move(keys)), evicts_(evicts) {}

  absl::Status Reserve(const WriterLocks& /*locks*/) override {
    if (evicts_) return absl::OkStatus();
    // This is for the list of free records, which grows by doubling.
    return MemoryMeter::SetAside(2 * SizeOf(DType::kInt64) * std::min(keys_.size(), table_.size()));
  }

  Actions Describe() override {
    const stored::Ints keys = keys_.span<int64_t>();
    return {{&table_, evicts_ ? stored::Action(stored::Evict{keys}) : stored::Delete{keys}}};
  }

  absl::Status Apply(const PublishLocks& locks) override {
    table_.Erase(locks, locks.StreamOf(table_), keys_.span<int64_t>(), evicts_);
    return absl::OkStatus();
  }

  // Each shard evicts on its own.
  bool counts() const override { return !evicts_; }

 private:
  Table& table_;
  const Tensor keys_;
  const bool evicts_;
};

Tensor ViewOf(stored::Ints keys) {
  return Tensor::View(DType::kInt64, {std::ssize(keys)}, keys.data());
}

}  // namespace

absl::StatusOr<Tensor> ReadRows(const ReadLocks& locks, const Table& table,
                                const api::RowsRequest& request, OutputBudget& budget) {
  Stream& stream = locks.StreamOf(table);
  ASSIGN_OR_RETURN(const api::RecordField field, api::FindField(table.layout(), request.slot));
  ASSIGN_OR_RETURN(const Tensor keys,
                   api::CheckRowKeys(table.Traits(), request, /*is_write=*/false));
  const Shape shape = {keys.size(), field.width};
  RETURN_IF_ERROR(budget.Reserve(DType::kFloat32, shape));
  ASSIGN_OR_RETURN(const Records records,
                   table.Find(locks, stream, {"keys"}, keys.span<int64_t>(), request.missing));
  ASSIGN_OR_RETURN(const Tensor rows, stream.Allocate(DType::kFloat32, shape));
  // Pooling bags of one row is what converts every row format to float32.
  const Offsets singles = Offsets::Uniform(keys.size(), 1);
  PoolJob job = {.rows = records.list.Shifted(field.offset),
                 .bags = singles.bags(),
                 .dtype = DType::kFloat32,
                 .dim = field.width,
                 .out = RowsOf(rows)};
  if (field.slot.empty()) SetRowFormat(job, table.layout().format);
  RETURN_IF_ERROR(stream.Pool({&job, 1}));
  return stream.ToHost(rows);
}

absl::StatusOr<std::unique_ptr<Change>> CheckWrite(Table& table, const api::RowsRequest& request) {
  return NewWrite(table, request, /*from_log=*/false);
}

absl::StatusOr<std::unique_ptr<Change>> CheckDelete(Table& table, const api::RowsRequest& request) {
  ASSIGN_OR_RETURN(const Tensor keys,
                   api::CheckRowKeys(table.Traits(), request, /*is_write=*/false));
  if (table.keyed()) return std::make_unique<Erase>(table, keys, /*evicts=*/false);
  std::unique_ptr<Overwrite> reset = NewReset(table, keys);
  RETURN_IF_ERROR(table.CheckInitialRecordsFit(reset->distinct_keys()));
  return reset;
}

absl::StatusOr<std::unique_ptr<Change>> StoredWrite(Table& table, const stored::Write& write) {
  const int64_t count = std::ssize(write.keys);
  const int64_t width = write.slot.empty() ? table.layout().dim : table.layout().slot_width;
  if (std::ssize(write.rows) != count * width) return Invalid("the rows do not match the keys");
  const Tensor rows = Tensor::View(DType::kFloat32, {count, width}, write.rows.data());
  return NewWrite(table, {.keys = ViewOf(write.keys), .rows = rows, .slot = write.slot},
                  /*from_log=*/true);
}

std::unique_ptr<Change> StoredDelete(Table& table, const stored::Delete& erase) {
  if (!table.keyed()) return NewReset(table, ViewOf(erase.keys));
  return std::make_unique<Erase>(table, ViewOf(erase.keys), /*evicts=*/false);
}

absl::StatusOr<std::unique_ptr<Change>> NewEviction(Table& table, const stored::Evict& evict) {
  if (!table.keyed()) return Invalid("it evicts nothing");
  return std::make_unique<Erase>(table, ViewOf(evict.keys), /*evicts=*/true);
}

}  // namespace sparseops
