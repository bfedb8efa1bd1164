// sparseops._native: the C++ client's calls. sparseops/_client.py gives them their signatures.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <unistd.h>

#include <type_traits>

#include "client/cpp/client.h"
#include "client/python/native/arguments.h"
#include "client/python/native/results.h"

namespace sparseops::python {
namespace {

using client::Client;
using nb::handle;

void TakeGil(PyThreadState* thread) {
  try {
    PyEval_RestoreThread(thread);
  } catch (...) {
    // Python is exiting and unwinds its daemon threads, which would abort in C++ frames.
    while (true) pause();
  }
}

// Of the thread's call in progress.
thread_local PyThreadState* waiting_thread = nullptr;

bool SignalHandlerRaised() {
  TakeGil(waiting_thread);
  const bool raised = PyErr_CheckSignals() != 0;
  waiting_thread = PyEval_SaveThread();
  return raised;
}

// Makes a call without the GIL, and returns its value or raises its error.
template <typename Call>
auto Wait(Call call) {
  waiting_thread = PyEval_SaveThread();
  auto result = [&]() -> std::invoke_result_t<Call> {
    try {
      return call();
    } catch (const std::bad_alloc&) {
      return absl::ResourceExhaustedError("the client is out of memory");
    }
  }();
  TakeGil(waiting_thread);
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  if (!result.ok()) Raise(result.status());
  return *std::move(result);
}

client::Timeout ReadTimeout(const Arguments& args, handle timeout) {
  if (timeout.is_none()) return std::nullopt;
  const double seconds = args.Real("timeout", timeout);
  if (!(seconds >= 0)) args.Refuse("timeout = ", seconds, ", but must be 0 or more, or None");
  return std::chrono::duration<double>(seconds);
}

Client Connect(handle address, handle timeout) {
  const Arguments args("connect");
  const std::string target = args.Text("address", address);
  const client::ClientOptions options{ReadTimeout(args, timeout), SignalHandlerRaised};
  return Wait([&] { return Client::Connect(target, options); });
}

Client WithTimeout(const Client& client, handle timeout) {
  return client.WithTimeout(ReadTimeout(Arguments("with_timeout"), timeout));
}

nb::dict CreateTable(const Client& client, handle name, handle dim, handle rows, handle dtype,
                     handle optimizer, handle init, handle device, bool exist_ok,
                     handle request_id) {
  const Arguments args("create_table");
  const std::string table = args.Text("name", name);
  client::TableSpec spec{
      .dim = args.Integer("dim", dim),
      .dtype = args.DTypeName("dtype", dtype),
      .init = {static_cast<client::Initializer::Kind>(nb::cast<int>(init[0])),
               args.Real("low", init[1]), args.Real("high", init[2]), args.Real("std", init[3]),
               static_cast<uint64_t>(args.Key("seed", init[4]))}};
  if (!rows.is_none()) spec.rows = args.Integer("rows", rows);
  if (!optimizer.is_none()) {
    spec.optimizer = {args.Text("optimizer", optimizer[0]),
                      args.Settings(nb::cast<nb::dict>(optimizer[1]))};
  }
  const client::CreateOptions options{args.TextOrEmpty("device", device), exist_ok,
                                      args.TextOrEmpty("request_id", request_id)};
  return ToPython(Wait([&] { return client.CreateTable(table, spec, options); }));
}

std::string DropTable(const Client& client, handle name, handle request_id) {
  const Arguments args("drop_table");
  const std::string table = args.Text("name", name);
  const client::ChangeOptions options{args.TextOrEmpty("request_id", request_id)};
  return Wait([&] { return client.DropTable(table, options); }).device;
}

nb::dict GetTable(const Client& client, handle name) {
  const std::string table = Arguments("table_info").Text("name", name);
  return ToPython(Wait([&] { return client.GetTable(table); }));
}

nb::list TableNames(const Client& client) {
  nb::list names;
  for (const auto& table : Wait([&] { return client.ListTables(); })) names.append(table.name);
  return names;
}

client::Batch ReadBatch(Arguments& args, std::span<const client::Feature> features, handle keys,
                        handle lengths, handle offsets, handle weights) {
  client::Batch batch{features, args.Indices("keys", keys)};
  if (!lengths.is_none()) batch.lengths = args.Indices("lengths", lengths);
  if (!offsets.is_none()) batch.offsets = args.Indices("offsets", offsets);
  if (!weights.is_none()) batch.weights = args.Floats("weights", weights);
  return batch;
}

nb::tuple Lookup(const Client& client, handle tables, handle keys, handle lengths, handle offsets,
                 handle pooling, handle weights, handle padding_key, handle missing, handle out) {
  Arguments args("lookup");
  const std::vector<client::Feature> features = args.Features(tables, pooling, padding_key);
  const client::Batch batch = ReadBatch(args, features, keys, lengths, offsets, weights);
  client::LookupOptions options{args.Missing(missing)};
  if (!out.is_none()) options.out = args.Out(out);
  const auto [tensors, device] = Wait([&] { return client.Lookup(batch, options); });
  if (options.out) return nb::make_tuple(out, device);
  if (HasOutputPerFeature(features)) return nb::make_tuple(ToPython(tensors), device);
  return nb::make_tuple(ToPython(tensors[0]), device);
}

std::string Update(const Client& client, handle tables, handle keys, handle grad, handle lengths,
                   handle offsets, handle pooling, handle weights, handle padding_key, handle lr,
                   handle duplicates, handle request_id) {
  Arguments args("update");
  const std::vector<client::Feature> features = args.Features(tables, pooling, padding_key);
  const client::Batch batch = ReadBatch(args, features, keys, lengths, offsets, weights);
  Tensors grads;
  if (!HasOutputPerFeature(features)) {
    grads.push_back(args.Floats("grad", grad));
  } else if (IsListOrTuple(grad) && nb::len(grad) == features.size()) {
    for (handle entry : grad) grads.push_back(args.Floats("grad", entry));
  } else {
    args.Refuse("with the pooling none, grad must be a list of ", features.size(),
                " arrays, one for each table");
  }
  client::UpdateOptions options{
      .in_order = args.Choice("duplicates", duplicates, {"sum", "in_order"}) == 1,
      .request_id = args.TextOrEmpty("request_id", request_id)};
  if (!lr.is_none()) options.lr = args.Real("lr", lr);
  return Wait([&] { return client.Update(batch, grads, options); }).device;
}

nb::tuple Read(const Client& client, handle name, handle keys, handle slot, handle missing) {
  Arguments args("read");
  const std::string table = args.Text("table", name);
  const Tensor ids = args.Indices("keys", keys);
  const client::ReadOptions options{args.TextOrEmpty("slot", slot), args.Missing(missing)};
  const auto [tensors, device] = Wait([&] { return client.Read(table, ids, options); });
  return nb::make_tuple(ToPython(tensors[0]), device);
}

std::string Write(const Client& client, handle name, handle keys, handle rows, handle slot,
                  handle request_id) {
  Arguments args("write");
  const std::string table = args.Text("table", name);
  const Tensor ids = args.Indices("keys", keys);
  const Tensor values = args.Floats("rows", rows);
  const client::WriteOptions options{args.TextOrEmpty("slot", slot),
                                     args.TextOrEmpty("request_id", request_id)};
  return Wait([&] { return client.Write(table, ids, values, options); }).device;
}

std::string Delete(const Client& client, handle name, handle keys, handle request_id) {
  Arguments args("delete");
  const std::string table = args.Text("table", name);
  const Tensor ids = args.Indices("keys", keys);
  const client::ChangeOptions options{args.TextOrEmpty("request_id", request_id)};
  return Wait([&] { return client.Delete(table, ids, options); }).device;
}

nb::tuple CallOp(const Client& client, const std::string& op, const nb::dict& inputs,
                 const nb::dict& settings, handle device) {
  const std::string asked = Arguments(op).TextOrEmpty("device", device);
  Arguments args(op, asked.empty() ? "auto" : asked);
  std::vector<NamedTensor> named;
  for (const auto& [key, value] : inputs) {
    const std::string name = args.Text("an input's name", key);
    if (!value.is_none()) named.push_back({name, args.Exact(name.c_str(), value)});
  }
  const Attributes attributes = args.Settings(settings);
  const auto [tensors, ran] = Wait([&] { return client.CallOp(op, named, attributes, asked); });
  return nb::make_tuple(ToPython(tensors), ran);
}

nb::list ListOps(const Client& client) {
  nb::list ops;
  for (const auto& op : Wait([&] { return client.ListOps(); })) ops.append(ToPython(op));
  return ops;
}

// Lets None through as any argument, which nanobind would refuse without saying which.
template <typename Result, typename... Parameters>
void Def(nb::class_<Client>& type, const char* name,
         Result (*method)(const Client&, Parameters...)) {
  type.def(name, method, (static_cast<void>(sizeof(Parameters)), nb::arg().none())...);
}

}  // namespace

NB_MODULE(_native, module) {
  nb::set_leak_warnings(false);  // a daemon thread may hold a client at exit
  Arguments::ImportConverters();
  nb::class_<Client> type(module, "Client");
  module.def("connect", Connect, nb::arg().none(), nb::arg().none());
  Def(type, "with_timeout", WithTimeout);
  Def(type, "create_table", CreateTable);
  Def(type, "drop_table", DropTable);
  Def(type, "table_info", GetTable);
  Def(type, "tables", TableNames);
  Def(type, "lookup", Lookup);
  Def(type, "update", Update);
  Def(type, "read", Read);
  Def(type, "write", Write);
  Def(type, "delete", Delete);
  Def(type, "call_op", CallOp);
  Def(type, "list_ops", ListOps);
}

}  // namespace sparseops::python
