#include "client/python/native/transfers.h"

#include <nanobind/stl/string.h>

#include <deque>

#include "client/python/native/arguments.h"
#include "client/python/native/wait.h"

namespace sparseops::python {
namespace {

using client::Client;
using nb::handle;

client::ImportOptions ReadOptions(Arguments& args, const nb::dict& options) {
  const nb::object dtype = options["dtype"];
  client::ImportOptions read = {.dtype = dtype.is_none() ? "" : args.DTypeName("dtype", dtype),
                                .optimizer = args.Optimizer(options["optimizer"]),
                                .replace = nb::cast<bool>(options["replace"]),
                                .device = args.TextOrEmpty("device", options["device"]),
                                .request_id = args.TextOrEmpty("request_id", options["request_id"]),
                                .progress = client::ProgressOnTerminal("importing"),
                                .ids = args.TextOrEmpty("ids", options["ids"])};
  read.defaults = args.Defaults(options);
  if (!options["keys"].is_none()) read.keys = args.Keys(options["keys"]);
  if (!options["header"].is_none()) read.header = nb::cast<bool>(options["header"]);
  return read;
}

// Returns the info and the two errors of each table, whether it was a repeat, and what was skipped.
nb::tuple Describe(const client::Imported& imported) {
  nb::list tables;
  for (const auto& [info, max_error, rms_error] : imported.tables) {
    tables.append(nb::make_tuple(ToPython(info), max_error, rms_error));
  }
  nb::list skipped;
  for (const std::string& name : imported.skipped) skipped.append(name);
  return nb::make_tuple(tables, imported.repeated, skipped);
}

nb::tuple ImportFile(const Client& client, handle name, handle source, handle tensor,
                     const nb::dict& given) {
  Arguments args("import_table");
  const std::string table = args.Text("name", name);
  const std::string path = args.Path("source", source);
  const std::string part = args.TextOrEmpty("tensor", tensor);
  const client::ImportOptions options = ReadOptions(args, given);
  return Describe(Wait([&] { return client.ImportTable(table, path, part, options); }));
}

nb::tuple ImportArray(const Client& client, handle name, handle source, const nb::dict& given) {
  Arguments args("import_table");
  const std::string table = args.Text("name", name);
  const client::Matrix rows = args.Matrix("source", source);
  const client::ImportOptions options = ReadOptions(args, given);
  return Describe(Wait([&] { return client.ImportTable(table, rows, options); }));
}

// Reads an import's blocks from a Python iterator of dicts of arrays. The client calls it during a
// Wait, so it takes the GIL itself, and stores an exception in `raised` for afterwards.
class BlockIterator {
 public:
  BlockIterator(nb::object open, std::exception_ptr& raised)
      : open_(std::move(open)), raised_(raised) {}

  void Restart() { restart_ = true; }

  absl::StatusOr<std::vector<NamedTensor>> Next() {
    std::vector<NamedTensor> block;
    RetakeGil();
    try {
      if (std::exchange(restart_, false)) iterator_ = open_();
      const nb::object columns = nb::steal(PyIter_Next(iterator_.ptr()));
      if (PyErr_Occurred() != nullptr) throw nb::python_error();
      arrays_.reset();
      if (columns) block = arrays_.emplace("import_table").Inputs(nb::cast<nb::dict>(columns));
    } catch (const std::exception&) {
      raised_ = std::current_exception();
    }
    ReleaseGil();
    if (raised_) return absl::CancelledError("the blocks raised an exception");
    return block;
  }

 private:
  nb::object open_;
  std::exception_ptr& raised_;
  bool restart_ = true;
  nb::object iterator_;
  std::optional<Arguments> arrays_;  // keeps the arrays of the last block alive
};

client::TableBlocks ReadHeader(const Arguments& args, handle name, handle header) {
  client::TableBlocks blocks = {.name = args.Text("name", name),
                                .spec = args.Spec(nb::borrow<nb::dict>(header)),
                                .step = args.Integer("step", header["step"]),
                                .clock = args.Integer("clock", header["clock"])};
  for (const auto& [column_name, type] : nb::cast<nb::dict>(header["columns"])) {
    client::TableBlocks::Column& column = blocks.columns.emplace_back();
    column.name = args.Text("a column's name", column_name);
    const std::string dtype_name = args.DTypeName("a column's dtype", type[0]);
    const std::optional<DType> dtype = ParseDType(dtype_name);
    if (!dtype) args.Refuse("column ", Quoted(column.name), " has dtype ", Quoted(dtype_name));
    column.dtype = *dtype;
    for (handle size : type[1]) column.shape.push_back(args.Integer("a column's shape", size));
  }
  return blocks;
}

// Each source is a name, a header, and a function that returns an iterator of its blocks.
nb::tuple ImportBlocks(const Client& client, const nb::list& sources, const nb::dict& given) {
  Arguments args("import_table");
  const client::ImportOptions options = ReadOptions(args, given);
  std::exception_ptr raised;
  std::deque<BlockIterator> iterators;
  std::vector<client::TableBlocks> tables;
  for (handle source : sources) {
    BlockIterator& iterator = iterators.emplace_back(nb::object(source[2]), raised);
    tables.emplace_back(ReadHeader(args, source[0], source[1])).open = [&iterator] {
      iterator.Restart();
      return [&iterator] { return iterator.Next(); };
    };
  }
  const client::Imported imported = Wait([&]() -> absl::StatusOr<client::Imported> {
    absl::StatusOr<client::Imported> result = client.ImportTables(tables, options);
    if (raised) return client::Imported();
    return result;
  });
  if (raised) std::rethrow_exception(raised);
  return Describe(imported);
}

nb::tuple ImportTables(const Client& client, handle source, const nb::dict& given) {
  Arguments args("import_tables");
  const std::string path = args.Path("path", source);
  const client::ImportOptions options = ReadOptions(args, given);
  return Describe(Wait([&] { return client.ImportTables(path, options); }));
}

void ExportTables(const Client& client, handle tables, handle target) {
  const Arguments args("export_tables");
  const std::vector<std::string> names = args.TableNames(tables);
  const std::string path = args.Path("path", target);
  Wait([&] { return client.ExportTables(names, path, client::ProgressOnTerminal("exporting")); });
}

// Returns no names for None, which stands for all tables.
std::vector<std::string> SomeOrAllTables(const Arguments& args, handle tables) {
  if (tables.is_none()) return {};
  std::vector<std::string> names = args.TableNames(tables);
  if (names.empty()) args.Refuse("tables is empty; None stands for all");
  return names;
}

nb::tuple Reshard(const Client& client, const Client& target, handle tables, bool replace,
                  handle request_id) {
  const Arguments args("reshard");
  client::ReshardOptions options = {.replace = replace,
                                    .request_id = args.TextOrEmpty("request_id", request_id),
                                    .progress = client::ProgressOnTerminal("resharding")};
  options.tables = SomeOrAllTables(args, tables);
  return Describe(Wait([&] { return client.Reshard(target, options); }));
}

// Returns the name and the two steps of each table.
nb::list RestoreShard(const Client& client, handle shard, handle source, handle tables,
                      bool dry_run) {
  const Arguments args("restore_shard");
  const auto index =
      static_cast<int>(std::clamp<int64_t>(args.Integer("shard", shard), -1, INT32_MAX));
  const std::string path = args.Path("path", source);
  client::RestoreOptions options = {.dry_run = dry_run,
                                    .progress = client::ProgressOnTerminal("restoring")};
  options.tables = SomeOrAllTables(args, tables);
  nb::list restored;
  for (const auto& [name, export_step, step] :
       Wait([&] { return client.RestoreShard(index, path, options); })) {
    restored.append(nb::make_tuple(name, export_step, step));
  }
  return restored;
}

client::KeyReader Keys(const Client& client, handle name) {
  const std::string table = Arguments("keys").Text("table", name);
  return Wait([&] { return client.Keys(table); });
}

nb::object NextKeys(client::KeyReader& reader) {
  const std::optional<Tensor> keys = Wait([&] { return reader.Next(); });
  return keys ? ToPython(*keys) : nb::none();
}

}  // namespace

void DefTransfers(nb::module_& module, nb::class_<Client>& client_type) {
  nb::class_<client::KeyReader>(module, "KeyReader").def("next", NextKeys);
  Def(client_type, "import_file", ImportFile);
  Def(client_type, "import_array", ImportArray);
  Def(client_type, "import_blocks", ImportBlocks);
  Def(client_type, "import_tables", ImportTables);
  Def(client_type, "export_tables", ExportTables);
  Def(client_type, "reshard", Reshard);
  Def(client_type, "restore_shard", RestoreShard);
  Def(client_type, "keys", Keys);
}

}  // namespace sparseops::python
