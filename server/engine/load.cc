#include "server/engine/load.h"

#include <filesystem>
#include <numeric>

#include "kernels/ops/cast.h"
#include "proto/checkpoint/checkpoint.h"

namespace sparseops {
namespace {

struct LoadArgument {
  std::string_view name;
  std::string_view file;
  std::string_view tensor;
};

// Paths and tensor names may hold '=' and ':' too, so the cut is made where it leaves a file.
absl::StatusOr<LoadArgument> ParseArgument(std::string_view text) {
  const size_t after_name = text.find('=') + 1;  // 0 without one
  for (const size_t start : {size_t{0}, after_name}) {
    const std::string_view rest = text.substr(start);
    for (size_t end = rest.size(); end != 0 && end != rest.npos; end = rest.rfind(':', end - 1)) {
      std::error_code ignored;
      if (!std::filesystem::exists(rest.substr(0, end), ignored)) continue;
      return LoadArgument{text.substr(0, start == 0 ? 0 : start - 1), rest.substr(0, end),
                          rest.substr(std::min(end + 1, rest.size()))};
    }
  }
  return absl::NotFoundError(Cat("there is no file ", Quoted(text.substr(after_name))));
}

absl::Status FillTable(Table& table, const StoredTensor& stored, const Placement& placement) {
  const int64_t block = std::max<int64_t>((4 << 20) / table.spec().record_bytes(), 1);
  ASSIGN_OR_RETURN(const std::unique_ptr<Stream> cpu, placement.cpu().Lease());
  Buffer<int64_t> keys;
  for (int64_t first = 0; first < table.size(); first += block) {
    keys.resize(std::min(block, table.size() - first));
    std::iota(keys.begin(), keys.end(), first);
    ASSIGN_OR_RETURN(Tensor rows, stored.ReadRows(first, std::ssize(keys)));
    ASSIGN_OR_RETURN(rows, Cast(*cpu, rows, DType::kFloat32));

    ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, table.device().Lease());
    ASSIGN_OR_RETURN(rows, stream->Import(rows));
    ASSIGN_OR_RETURN(const auto to, table.Reserve(*stream, keys, Table::Start::kBlank));
    RETURN_IF_ERROR(stream->Copy({RowList::Consecutive(RowsOf(rows), rows.dim(0)), to.records.list,
                                  table.spec().row_bytes()}));
    RETURN_IF_ERROR(stream->Finish());
  }
  return stored.file->CheckUnchanged();
}

}  // namespace

absl::StatusOr<std::vector<TablePtr>> LoadTables(std::string_view argument,
                                                 const Placement& placement) {
  ASSIGN_OR_RETURN(const LoadArgument load, ParseArgument(argument));
  ASSIGN_OR_RETURN(const Checkpoint checkpoint, OpenCheckpoint(load.file));
  std::vector<const StoredTensor*> matrices;
  if (load.name.empty() && load.tensor.empty()) {
    ASSIGN_OR_RETURN(matrices, checkpoint.Matrices());
  } else {
    ASSIGN_OR_RETURN(matrices.emplace_back(), checkpoint.Matrix(load.tensor));
  }
  std::vector<TablePtr> tables;
  for (const StoredTensor* stored : matrices) {
    ASSIGN_OR_RETURN(TablePtr table,
                     Within(Cat(Quoted(load.file), ": tensor ", Quoted(stored->name)),
                            placement.NewTable(load.name.empty() ? stored->name : load.name,
                                               {.dim = stored->shape[1], .rows = stored->shape[0]},
                                               "auto", Table::Start::kBlank)));
    RETURN_IF_ERROR(FillTable(*table, *stored, placement));
    table->MakeReadOnly();
    tables.push_back(std::move(table));
  }
  return tables;
}

}  // namespace sparseops
