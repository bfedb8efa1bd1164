#include "server/engine/rows.h"

#include "kernels/base/memory_meter.h"
#include "kernels/core/unique.h"
#include "server/engine/batch.h"

namespace sparseops {
namespace {

// Checks which tensors the request has, and gives its keys as int64.
absl::StatusOr<Tensor> CheckKeys(const Table& table, const RowsRequest& request,
                                 bool takes_rows = false) {
  if (request.rows.has_value() != takes_rows) {
    return Invalid(takes_rows ? "tensor rows is required" : "unknown tensor 'rows'");
  }
  RETURN_IF_ERROR(CheckRank("keys", request.keys, 1));
  ASSIGN_OR_RETURN(Tensor keys, AsInt64("keys", request.keys));
  RETURN_IF_ERROR(table.CheckKeys({"keys"}, keys.span<int64_t>()));
  return keys;
}

// The part of each record that a call names: the row, or one slot.
struct Field {
  std::string_view slot;  // empty for the row
  int64_t offset = 0;
  int64_t width;
};

absl::StatusOr<Field> FindField(const RecordLayout& layout, std::string_view slot) {
  if (slot.empty()) return Field{.width = layout.dim};
  ASSIGN_OR_RETURN(const size_t index, layout.FindSlot(slot));
  return Field{slot, layout.SlotOffset(index), layout.slot_width};
}

// Overwrites whole records, or one slot of each.
class Overwrite final : public Change {
 public:
  // Without `rows`, the records go back to their initial values.
  Overwrite(Table& table, const Tensor& keys, Field field, std::optional<Tensor> rows,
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

  absl::Status Reserve(const Streams& streams) override {
    return InTable(table_, ReserveOn(streams.On(table_.device())));
  }

  Actions Describe() override {
    const stored::Ints keys = given_keys_.span<int64_t>();
    if (!rows_) return {{&table_, stored::Delete{keys}}};
    return {{&table_,
             stored::Write{std::string(field_.slot), keys, rows_->span<float>(), stored::kRules}}};
  }

  absl::Status Apply(const Streams& streams) override {
    const int64_t bytes = whole() ? table_.layout().record_bytes : table_.layout().slot_bytes();
    const RowList to = reservation_.records.list.Shifted(field_.offset);
    Stream& stream = streams.On(table_.device());
    RETURN_IF_ERROR(stream.Copy({source_.list, to, bytes}));
    table_.RaiseBounds(bounds_);
    table_.Publish(stream, reservation_);
    return absl::OkStatus();
  }

  void Cancel() override { table_.Cancel(reservation_); }

 private:
  bool whole() const { return field_.slot.empty(); }

  absl::Status ReserveOn(Stream& stream) {
    ASSIGN_OR_RETURN(source_, Source(stream));
    ASSIGN_OR_RETURN(reservation_,
                     table_.Reserve(stream, keys_.values,
                                    whole() ? Table::Start::kBlank : Table::Start::kInitialized));
    return absl::OkStatus();
  }

  absl::StatusOr<Records> Source(Stream& stream) const {
    const std::shared_ptr<const TableSpec> spec = table_.spec();
    const RecordMaker maker(*spec, stream, table_.workers());
    if (!rows_) return maker.Initial(keys_.values);
    ASSIGN_OR_RETURN(const Tensor rows, whole() ? *rows_ : stream.Import(*rows_));
    ASSIGN_OR_RETURN(const RowList last,
                     RowList::Indexed(RowsOf(rows), rows.dim(0), {"rows"}, last_row_));
    if (whole()) return maker.From(last);
    return Records{.list = last, .scratch = rows};
  }

  Table& table_;
  const Tensor given_keys_;
  const UniqueKeys keys_;
  const Field field_;
  const std::optional<Tensor> rows_;
  const Bounds bounds_;
  Buffer<int64_t> last_row_;  // of each distinct key
  Records source_;
  Table::Reservation reservation_;
};

std::unique_ptr<Overwrite> NewReset(Table& table, const Tensor& keys) {
  return std::make_unique<Overwrite>(table, keys, Field{.width = table.layout().dim}, std::nullopt);
}

absl::StatusOr<std::unique_ptr<Change>> NewWrite(Table& table, const RowsRequest& request,
                                                 bool from_log) {
  ASSIGN_OR_RETURN(const Field field, FindField(table.layout(), request.slot));
  ASSIGN_OR_RETURN(const Tensor keys, CheckKeys(table, request, /*takes_rows=*/true));
  RETURN_IF_ERROR(CheckDType("rows", *request.rows, {DType::kFloat32}));
  RETURN_IF_ERROR(CheckShape("rows", *request.rows, {keys.size(), field.width}));
  const std::shared_ptr<const TableSpec> spec = table.spec();
  const absl::StatusOr<Bounds> bounds = CheckWritten(
      *request.rows, spec->format, spec->optimizer ? &spec->optimizer->def() : nullptr, field.slot);
  if (!from_log) RETURN_IF_ERROR(bounds.status());
  return std::make_unique<Overwrite>(table, keys, field, request.rows,
                                     bounds.value_or(Bounds::Unknown()));
}

class Erase final : public Change {
 public:
  Erase(Table& table, Tensor keys) : table_(table), keys_(std::move(keys)) {}

  // The list of free records grows by doubling.
  absl::Status Reserve(const Streams& /*streams*/) override {
    return MemoryMeter::SetAside(2 * SizeOf(DType::kInt64) * std::min(keys_.size(), table_.size()));
  }

  Actions Describe() override { return {{&table_, stored::Delete{keys_.span<int64_t>()}}}; }

  absl::Status Apply(const Streams& streams) override {
    table_.Erase(streams.On(table_.device()), keys_.span<int64_t>());
    return absl::OkStatus();
  }

 private:
  Table& table_;
  const Tensor keys_;
};

}  // namespace

absl::StatusOr<Tensor> ReadRows(const Table& table, const RowsRequest& request, Stream& stream,
                                OutputBudget& budget) {
  ASSIGN_OR_RETURN(const Field field, FindField(table.layout(), request.slot));
  ASSIGN_OR_RETURN(const Tensor keys, CheckKeys(table, request));
  const Shape shape = {keys.size(), field.width};
  RETURN_IF_ERROR(budget.Admit(DType::kFloat32, shape));
  ASSIGN_OR_RETURN(const Records records,
                   table.Find(stream, {"keys"}, keys.span<int64_t>(), request.missing));
  ASSIGN_OR_RETURN(const Tensor rows, stream.Allocate(DType::kFloat32, shape));
  // Bags of one: pooling is what widens every format.
  const Offsets singles = Offsets::Uniform(keys.size(), 1);
  PoolJob job = {.rows = records.list.Shifted(field.offset),
                 .bags = singles.bags(),
                 .dtype = DType::kFloat32,
                 .dim = field.width,
                 .out = RowsOf(rows)};
  if (field.slot.empty()) SetRowFormat(job, table.layout().format);
  RETURN_IF_ERROR(stream.Pool({&job, 1}));
  return stream.Export(rows);
}

absl::StatusOr<std::unique_ptr<Change>> CheckWrite(Table& table, const RowsRequest& request) {
  return NewWrite(table, request, /*from_log=*/false);
}

absl::StatusOr<std::unique_ptr<Change>> CheckLoggedWrite(Table& table, const RowsRequest& request) {
  return NewWrite(table, request, /*from_log=*/true);
}

absl::StatusOr<std::unique_ptr<Change>> CheckDelete(Table& table, const RowsRequest& request) {
  ASSIGN_OR_RETURN(const Tensor keys, CheckKeys(table, request));
  if (table.keyed()) return NewDelete(table, keys);
  std::unique_ptr<Overwrite> reset = NewReset(table, keys);
  RETURN_IF_ERROR(table.AdmitInitialRecords(reset->distinct_keys()));
  return reset;
}

std::unique_ptr<Change> NewDelete(Table& table, const Tensor& keys) {
  if (table.keyed()) return std::make_unique<Erase>(table, keys);
  return NewReset(table, keys);
}

}  // namespace sparseops
