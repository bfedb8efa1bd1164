#include "server/engine/rows.h"

#include "kernels/core/unique.h"

namespace sparseops {
namespace {

absl::StatusOr<Tensor> CheckKeys(const Table& table, const Tensor& given) {
  RETURN_IF_ERROR(CheckRank("keys", given, 1));
  ASSIGN_OR_RETURN(Tensor keys, AsInt64("keys", given));
  RETURN_IF_ERROR(table.CheckKeys({"keys"}, keys.span<int64_t>()));
  return keys;
}

// Overwrites whole records, or one slot of each.
class Overwrite final : public Change {
 public:
  // Without `rows`, the records go back to their initial values.
  Overwrite(Table& table, const Tensor& keys, Field field, std::optional<Tensor> rows)
      : table_(table), keys_(Unique(keys.span<int64_t>())), field_(field), rows_(std::move(rows)) {
    last_row_.resize(keys_.values.size());
    for (int64_t i = 0; i < keys.size(); ++i) last_row_[keys_.inverse[i]] = i;
  }

  absl::Status Reserve(const Streams& streams) override {
    Stream& stream = streams.On(table_.device());
    ASSIGN_OR_RETURN(source_, Source(stream));
    ASSIGN_OR_RETURN(reservation_,
                     table_.Reserve(stream, keys_.values,
                                    whole() ? Table::Start::kBlank : Table::Start::kInitialized));
    return absl::OkStatus();
  }

  absl::Status Apply(const Streams& streams) override {
    const int64_t bytes =
        whole() ? table_.spec().record_bytes() : field_.width * SizeOf(DType::kFloat32);
    const RowList to = reservation_.records.list.Shifted(field_.offset);
    RETURN_IF_ERROR(streams.On(table_.device()).Copy({source_.list, to, bytes}));
    table_.Publish(reservation_);
    return absl::OkStatus();
  }

  void Cancel() override { table_.Cancel(reservation_); }

 private:
  bool whole() const { return field_.offset == 0; }

  absl::StatusOr<Records> Source(Stream& stream) const {
    if (!rows_) return table_.InitialRecords(stream, keys_.values);
    ASSIGN_OR_RETURN(const Tensor rows, whole() ? *rows_ : stream.Import(*rows_));
    ASSIGN_OR_RETURN(const RowList last,
                     RowList::Indexed(RowsOf(rows), rows.dim(0), {"rows"}, last_row_));
    if (whole()) return table_.RecordsFrom(stream, last);
    return Records{.list = last, .scratch = rows};
  }

  Table& table_;
  const UniqueKeys keys_;
  const Field field_;
  const std::optional<Tensor> rows_;
  Buffer<int64_t> last_row_;  // of each distinct key
  Records source_;
  Table::Reservation reservation_;
};

class Erase final : public Change {
 public:
  Erase(Table& table, Tensor keys) : table_(table), keys_(std::move(keys)) {}

  absl::Status Apply(const Streams& /*streams*/) override {
    table_.Erase(keys_.span<int64_t>());
    return absl::OkStatus();
  }

 private:
  Table& table_;
  const Tensor keys_;
};

}  // namespace

absl::StatusOr<Tensor> ReadRows(const Table& table, const RowsRequest& request, Stream& stream,
                                OutputBudget& budget) {
  ASSIGN_OR_RETURN(const Field field, table.spec().FindField(request.slot));
  ASSIGN_OR_RETURN(const Tensor keys, CheckKeys(table, request.keys));
  const Shape shape = {keys.size(), field.width};
  RETURN_IF_ERROR(budget.Admit(DType::kFloat32, shape));
  ASSIGN_OR_RETURN(const Records records,
                   table.Find(stream, {"keys"}, keys.span<int64_t>(), request.missing));
  ASSIGN_OR_RETURN(const Tensor rows, stream.Allocate(DType::kFloat32, shape));
  RETURN_IF_ERROR(
      stream.Copy({records.list.Shifted(field.offset),
                   RowList::Consecutive(RowsOf(rows), keys.size()), RowsOf(rows).stride}));
  return stream.Export(rows);
}

absl::StatusOr<std::unique_ptr<Change>> CheckWrite(Table& table, const RowsRequest& request) {
  ASSIGN_OR_RETURN(const Field field, table.spec().FindField(request.slot));
  ASSIGN_OR_RETURN(const Tensor keys, CheckKeys(table, request.keys));
  if (!request.rows) return Invalid("tensor rows is required");
  RETURN_IF_ERROR(CheckDType("rows", *request.rows, {DType::kFloat32}));
  RETURN_IF_ERROR(CheckShape("rows", *request.rows, {keys.size(), field.width}));
  RETURN_IF_ERROR(CheckFinite("rows", *request.rows));
  return std::make_unique<Overwrite>(table, keys, field, request.rows);
}

absl::StatusOr<std::unique_ptr<Change>> CheckDelete(Table& table, const RowsRequest& request) {
  ASSIGN_OR_RETURN(const Tensor keys, CheckKeys(table, request.keys));
  if (!table.spec().rows) return std::make_unique<Erase>(table, keys);
  return std::make_unique<Overwrite>(table, keys, Field{0, table.spec().dim}, std::nullopt);
}

}  // namespace sparseops
