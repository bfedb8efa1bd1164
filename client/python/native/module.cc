// sparseops._native: the C++ client's calls. sparseops/_client.py gives them their signatures.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include "client/cpp/client.h"
#include "client/python/native/arguments.h"
#include "client/python/native/programs.h"
#include "client/python/native/results.h"
#include "client/python/native/transfers.h"
#include "client/python/native/wait.h"

namespace sparseops::python {
namespace {

using client::Client;
using nb::handle;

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
                     handle optimizer, handle init, handle max_rows, handle ttl, handle admit_after,
                     handle device, bool exist_ok, handle request_id) {
  const Arguments args("create_table");
  const std::string table = args.Text("name", name);
  client::TableSpec spec{
      .dim = args.Integer("dim", dim),
      .dtype = args.DTypeName("dtype", dtype),
      .init = {static_cast<client::Initializer::Kind>(nb::cast<int>(init[0])),
               args.Real("low", init[1]), args.Real("high", init[2]), args.Real("std", init[3]),
               static_cast<uint64_t>(args.Bits("seed", init[4]))}};
  if (!rows.is_none()) spec.rows = args.Integer("rows", rows);
  if (!max_rows.is_none()) spec.max_rows = args.Integer("max_rows", max_rows);
  if (!ttl.is_none()) spec.ttl = args.Real("ttl", ttl);
  spec.admit_after = args.Integer("admit_after", admit_after);
  spec.optimizer = args.Optimizer(optimizer);
  const client::CreateOptions options{args.TextOrEmpty("device", device), exist_ok,
                                      args.TextOrEmpty("request_id", request_id)};
  return ToPython(Wait([&] { return client.CreateTable(table, spec, options); }));
}

// `changes` has the settings that are not kept.
nb::dict AlterTable(const Client& client, handle name, const nb::dict& changes, handle request_id) {
  const Arguments args("alter_table");
  const std::string table = args.Text("name", name);
  client::TableChanges wanted;
  for (const auto& [key, value] : changes) {
    const std::string field = args.Text("a setting's name", key);
    if (field == "optimizer") {
      wanted.optimizer = args.Optimizer(value);
    } else if (field == "admit_after") {
      wanted.admit_after = value.is_none() ? 1 : args.Integer("admit_after", value);
    } else if (field == "max_rows") {
      wanted.max_rows = client::NoLimit();
      if (!value.is_none()) wanted.max_rows = args.Integer("max_rows", value);
    } else {
      wanted.ttl = client::NoLimit();
      if (!value.is_none()) wanted.ttl = args.Real("ttl", value);
    }
  }
  const client::ChangeOptions options{args.TextOrEmpty("request_id", request_id)};
  return ToPython(Wait([&] { return client.AlterTable(table, wanted, options); }));
}

nb::tuple DropTable(const Client& client, handle name, handle request_id) {
  const Arguments args("drop_table");
  const std::string table = args.Text("name", name);
  const client::ChangeOptions options{args.TextOrEmpty("request_id", request_id)};
  return Facts(Wait([&] { return client.DropTable(table, options); }));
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
  client::Batch batch{features, args.Keys(keys)};
  if (!lengths.is_none()) batch.lengths = args.Indices("lengths", lengths);
  if (!offsets.is_none()) batch.offsets = args.Indices("offsets", offsets);
  if (!weights.is_none()) batch.weights = args.Floats("weights", weights);
  return batch;
}

nb::tuple Lookup(const Client& client, handle tables, handle keys, handle lengths, handle offsets,
                 handle pooling, handle weights, handle padding_key, handle missing, handle dtype,
                 handle out) {
  Arguments args("lookup");
  const std::vector<client::Feature> features = args.Features(tables, pooling, padding_key);
  const client::Batch batch = ReadBatch(args, features, keys, lengths, offsets, weights);
  client::LookupOptions options{args.Missing(missing), args.LookupDType(dtype)};
  if (!out.is_none()) options.out = args.Out(out, options.dtype);
  const client::Outputs reply = Wait([&] { return client.Lookup(batch, options); });
  if (options.out) return nb::make_tuple(out, Facts(reply));
  if (HasOutputPerFeature(features)) return nb::make_tuple(ToPython(reply.tensors), Facts(reply));
  return nb::make_tuple(ToPython(reply.tensors[0]), Facts(reply));
}

nb::tuple Update(const Client& client, handle tables, handle keys, handle grad, handle lengths,
                 handle offsets, handle pooling, handle weights, handle padding_key, handle lr,
                 handle duplicates, handle request_id) {
  Arguments args("update");
  const std::vector<client::Feature> features = args.Features(tables, pooling, padding_key);
  const client::Batch batch = ReadBatch(args, features, keys, lengths, offsets, weights);
  Tensors grads;
  for (handle entry : args.Grads(grad, features)) grads.push_back(args.Floats("grad", entry));
  client::UpdateOptions options{.in_order = args.InOrder(duplicates),
                                .request_id = args.TextOrEmpty("request_id", request_id)};
  if (!lr.is_none()) options.lr = args.Real("lr", lr);
  return Facts(Wait([&] { return client.Update(batch, grads, options); }));
}

nb::tuple Read(const Client& client, handle name, handle keys, handle slot, handle missing) {
  Arguments args("read");
  const std::string table = args.Text("table", name);
  const Tensor ids = args.Keys(keys);
  const client::ReadOptions options{args.TextOrEmpty("slot", slot), args.Missing(missing)};
  const client::Outputs reply = Wait([&] { return client.Read(table, ids, options); });
  return nb::make_tuple(ToPython(reply.tensors[0]), Facts(reply));
}

nb::tuple Write(const Client& client, handle name, handle keys, handle rows, handle slot,
                handle request_id) {
  Arguments args("write");
  const std::string table = args.Text("table", name);
  const Tensor ids = args.Keys(keys);
  const Tensor values = args.Floats("rows", rows);
  const client::WriteOptions options{args.TextOrEmpty("slot", slot),
                                     args.TextOrEmpty("request_id", request_id)};
  return Facts(Wait([&] { return client.Write(table, ids, values, options); }));
}

nb::tuple Delete(const Client& client, handle name, handle keys, handle request_id) {
  Arguments args("delete");
  const std::string table = args.Text("table", name);
  const Tensor ids = args.Keys(keys);
  const client::ChangeOptions options{args.TextOrEmpty("request_id", request_id)};
  return Facts(Wait([&] { return client.Delete(table, ids, options); }));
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
  const client::Outputs reply = Wait([&] { return client.CallOp(op, named, attributes, asked); });
  return nb::make_tuple(ToPython(reply.tensors), Facts(reply));
}

nb::list ListOps(const Client& client) {
  nb::list ops;
  for (const auto& op : Wait([&] { return client.ListOps(); })) ops.append(ToPython(op));
  return ops;
}

}  // namespace

NB_MODULE(_native, module) {
  nb::set_leak_warnings(false);  // a daemon thread may hold a client at exit
  Arguments::ImportConverters();
  nb::class_<Client> type(module, "Client");
  module.def("connect", Connect, nb::arg().none(), nb::arg().none());
  module.def("hash_strings", HashStrings);
  Def(type, "with_timeout", WithTimeout);
  Def(type, "create_table", CreateTable);
  Def(type, "alter_table", AlterTable);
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
  DefPrograms(module, type);
  DefTransfers(module, type);
}

}  // namespace sparseops::python
