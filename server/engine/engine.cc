#include "server/engine/engine.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <forward_list>

#include "kernels/base/memory_meter.h"
#include "kernels/ops/registry.h"
#include "server/engine/fingerprints.h"
#include "server/engine/lookup.h"
#include "server/engine/program.h"
#include "server/engine/recovery.h"
#include "server/engine/rows.h"
#include "server/engine/update.h"

namespace sparseops {
namespace {

// A call's intermediate results may be this many times as large as a reply.
constexpr int64_t kIntermediatesPerReply = 4;
// A program's reply is encoded after its commit, when memory can no longer be refused.
constexpr int64_t kEncodingBytesPerOutput = 1 << 10;

// Adds to `reply` what it must say about the tables that were read.
api::Reply WithTableFacts(std::span<const TablePtr> tables, api::Reply reply) {
  reply.read_only = std::ranges::all_of(tables, &Table::read_only);
  reply.versions.reserve(tables.size());
  for (const TablePtr& table : tables) {
    reply.versions.push_back(table->version());
    if (!table->shard().whole()) reply.origins.push_back(table->origin());
  }
  const auto has_defaults = [](const TablePtr& table) { return !table->spec()->defaults.empty(); };
  if (reply.read_only && !reply.origins.empty() && std::ranges::any_of(tables, has_defaults)) {
    for (const TablePtr& table : tables) reply.defaults.push_back(Unparse(table->spec()->defaults));
  }
  return reply;
}

// Returns the name of the table with the expected tag, or `name` if there is no such table.
std::string CurrentName(const Catalog& catalog, std::string_view name,
                        const api::Expectation& expected) {
  const TablePtr named = catalog.FindOrNull(name);
  if (named && named->tag() == expected.tag) return named->name();
  const auto tagged = catalog.List([&](Table& table) { return table.tag() == expected.tag; });
  return tagged.empty() ? std::string(name) : tagged[0]->name();
}

// Finds the table of each feature, and checks that it is the one that the feature expects.
absl::StatusOr<std::vector<TablePtr>> FindTables(const Catalog& catalog, const api::Batch& batch) {
  std::vector<std::string_view> names;
  names.reserve(batch.features.size());
  std::forward_list<std::string> new_names;
  for (const api::Feature& feature : batch.features) {
    names.push_back(feature.table);
    if (!feature.expected.any_name) continue;
    names.back() = new_names.emplace_front(CurrentName(catalog, feature.table, feature.expected));
  }
  ASSIGN_OR_RETURN(std::vector<TablePtr> tables, catalog.Find(names));
  for (size_t f = 0; f < tables.size(); ++f) {
    if (batch.features[f].expected.tag == 0) continue;
    RETURN_IF_ERROR(InTable(*tables[f], tables[f]->CheckExpectation(batch.features[f].expected)));
  }
  return tables;
}

}  // namespace

Engine::Engine(const EngineOptions& options)
    : max_message_bytes_(options.max_message_bytes),
      workers_(options.threads),
      memory_(options.memory_limit, "--memory-limit") {}

absl::StatusOr<std::unique_ptr<Engine>> Engine::Open(const EngineOptions& options) {
  std::unique_ptr<Engine> engine(new Engine(options));
  ASSIGN_OR_RETURN(
      Placement placement,
      Placement::Open(options.device,
                      {engine->workers_, engine->memory_,
                       kIntermediatesPerReply * options.max_message_bytes, options.shard}));
  engine->database_ = std::make_unique<Database>(std::move(placement), engine->memory_);
  const absl::Status status = options.data_dir ? engine->OpenStore(options) : absl::OkStatus();
  // A table that used to be on the CPU may have gone on the GPU this time, and then outgrown it
  // during replay.
  if (absl::IsResourceExhausted(status) && engine->placement().has_gpu() &&
      !options.device.restore_on_cpu) {
    spdlog::warn("trying again with the tables on the CPU: {}", Cat(status.message()));
    engine.reset();
    EngineOptions on_cpu = options;
    on_cpu.device.restore_on_cpu = true;
    return Open(on_cpu);
  }
  RETURN_IF_ERROR(Within("--data-dir", status));
  engine->sweeper_.emplace(*engine->database_);
  return engine;
}

absl::Status Engine::OpenStore(const EngineOptions& options) {
  const absl::Time start = absl::Now();
  ASSIGN_OR_RETURN(const auto directory, options.lock_directory(*options.data_dir));
  RETURN_IF_ERROR(Recover(*database_, directory, memory_));
  spdlog::info("opened {} in {:.3f} s: {} tables, {} MiB of snapshot and {} MiB of log",
               Quoted(*options.data_dir), absl::ToDoubleSeconds(absl::Now() - start),
               database_->catalog().List().size(), storage_stats().snapshot_bytes >> 20,
               storage_stats().log_bytes >> 20);
  database_->StartSnapshots(
      {options.snapshot_after, memory_.limit() / 64, [this] { return NewPacer(); }});
  return absl::OkStatus();
}

absl::Status Engine::Close() {
  sweeper_.reset();
  return database_->Close();
}

absl::StatusOr<api::Reply> Engine::ChangeOnce(
    std::string_view request_id, Fingerprint fingerprint, std::span<const TablePtr> tables,
    absl::FunctionRef<absl::Status(RequestLedger::Claim&)> commit) {
  const auto change = [&]() -> absl::StatusOr<api::Reply> {
    ASSIGN_OR_RETURN(RequestLedger::Claim claim, database_->ledger().Begin(request_id));
    ASSIGN_OR_RETURN(const bool repeat, claim.IsRepeat(fingerprint, TargetsOf(tables)));
    if (repeat) return api::Reply{.repeated = true};
    RETURN_IF_ERROR(commit(claim));
    return api::Reply{.device = placement().Describe(tables)};
  };
  ASSIGN_OR_RETURN(api::Reply reply, database_->Durably(tables, change));
  for (size_t i = 0; i < tables.size() && !shard().whole(); ++i) {
    reply.changes.push_back(tables[i]->progress().durable.get());
  }
  return reply;
}

OutputBudget Engine::ReplyBudget() const { return {max_message_bytes_, "--max-message-size"}; }

absl::StatusOr<TablePtr> Engine::FindTable(std::string_view name,
                                           const api::Expectation& expected) const {
  const Catalog& catalog = database_->catalog();
  ASSIGN_OR_RETURN(TablePtr table, expected.any_name
                                       ? catalog.Find(CurrentName(catalog, name, expected))
                                       : catalog.Find(name));
  RETURN_IF_ERROR(InTable(*table, table->CheckExpectation(expected)));
  return table;
}

absl::StatusOr<api::Reply> Engine::Lookup(const api::LookupRequest& request) const {
  ++reads_;
  return Named("lookup", [&]() -> absl::StatusOr<api::Reply> {
    ASSIGN_OR_RETURN(const std::vector<TablePtr> tables,
                     FindTables(database_->catalog(), request.batch));
    ASSIGN_OR_RETURN(const Streams streams, placement().Lease(tables));
    OutputBudget budget = ReplyBudget();
    ASSIGN_OR_RETURN(const auto locks, ReadLocks::Take(tables, streams));
    LookupCounts counts;
    ASSIGN_OR_RETURN(const Tensors outputs,
                     PoolBatch(locks, request, tables, streams, budget, counts));
    counts.Publish();
    api::Reply reply = WithTableFacts(tables, {.device = placement().Describe(tables)});
    for (const Tensor& output : outputs) {
      ASSIGN_OR_RETURN(Tensor host, streams.ToHost(output));
      reply.tensors.push_back({"output", std::move(host)});
    }
    return reply;
  });
}

absl::StatusOr<api::Reply> Engine::Update(const api::UpdateRequest& request) {
  return Named("update", [&]() -> absl::StatusOr<api::Reply> {
    ASSIGN_OR_RETURN(const std::vector<TablePtr> tables,
                     FindTables(database_->catalog(), request.batch));
    const auto commit = [&](RequestLedger::Claim& claim) -> absl::Status {
      ASSIGN_OR_RETURN(const Streams streams, placement().LeaseToChange(tables));
      UpdateChange change;
      RETURN_IF_ERROR(change.Add(request, tables, streams));
      RETURN_IF_ERROR(change.Group());
      ASSIGN_OR_RETURN(auto transaction, database_->Begin(claim, tables, streams));
      return transaction.Commit(change, tables);
    };
    return ChangeOnce(request.request_id, FingerprintOf(request, tables), tables, commit);
  });
}

absl::StatusOr<api::Reply> Engine::Read(const api::RowsRequest& request) const {
  return Named("read", [&]() -> absl::StatusOr<api::Reply> {
    ASSIGN_OR_RETURN(const TablePtr table, FindTable(request.table, request.expected));
    ASSIGN_OR_RETURN(const Streams streams, placement().Lease({&table, 1}));
    OutputBudget budget = ReplyBudget();
    ASSIGN_OR_RETURN(const auto locks, ReadLocks::Take({&table, 1}, streams));
    absl::StatusOr<Tensor> rows = ReadRows(locks, *table, request, budget);
    RETURN_IF_ERROR(InTable(*table, rows.status()));
    return WithTableFacts(
        {&table, 1}, {.tensors = {{"rows", *std::move(rows)}}, .device = table->device().name()});
  });
}

absl::StatusOr<api::Reply> Engine::ChangeRows(std::string_view call, RowsCheck check,
                                              const api::RowsRequest& request) {
  return Named(call, [&]() -> absl::StatusOr<api::Reply> {
    ASSIGN_OR_RETURN(const TablePtr table, FindTable(request.table, request.expected));
    const auto commit = [&](RequestLedger::Claim& claim) -> absl::Status {
      const absl::StatusOr<std::unique_ptr<Change>> change = check(*table, request);
      RETURN_IF_ERROR(InTable(*table, change.status()));
      return database_->Commit(claim, **change, {&table, 1});
    };
    return ChangeOnce(request.request_id, FingerprintOf(request).Add(call), {&table, 1}, commit);
  });
}

absl::StatusOr<api::Reply> Engine::Write(const api::RowsRequest& request) {
  return ChangeRows("write", CheckWrite, request);
}

absl::StatusOr<api::Reply> Engine::Delete(const api::RowsRequest& request) {
  return ChangeRows("delete", CheckDelete, request);
}

absl::StatusOr<api::Reply> Engine::CallOp(const api::OpRequest& request) const {
  ASSIGN_OR_RETURN(const OpDef* op, FindOp(request.op));
  // An error about a dtype repeats the device's name, so a name that means nothing is refused
  // first.
  absl::StatusOr<Device*> placed = Within(op->name, placement().ForOps(request.device));
  if (absl::IsInvalidArgument(placed.status())) return placed.status();
  ASSIGN_OR_RETURN(OpCall call,
                   OpCall::Bind(*op, request.inputs, request.attributes, request.device));
  RETURN_IF_ERROR(placed.status());
  Device& device = op->host_only ? placement().cpu() : **placed;

  ASSIGN_OR_RETURN(const Streams streams, placement().Lease({}, &device));
  OutputBudget budget = ReplyBudget();
  ASSIGN_OR_RETURN(const Tensors outputs, call.Run(streams.On(device), budget));
  api::Reply reply = {.device = device.name()};
  for (size_t i = 0; i < outputs.size(); ++i) {
    ASSIGN_OR_RETURN(Tensor host, Within(op->name, streams.ToHost(outputs[i])));
    reply.tensors.push_back({std::string(op->outputs[i]), std::move(host)});
  }
  return reply;
}

absl::StatusOr<api::Reply> Engine::RunProgram(const api::ProgramRequest& request) {
  ++reads_;
  return Named("program", [&]() -> absl::StatusOr<api::Reply> {
    ASSIGN_OR_RETURN(const Program program, Program::Resolve(request, database_->catalog()));
    const auto run = [&] { return Run(program, request); };
    return program.updated_tables().empty() ? run()
                                            : database_->Durably(program.updated_tables(), run);
  });
}

absl::StatusOr<api::Reply> Engine::Run(const Program& program, const api::ProgramRequest& request) {
  ASSIGN_OR_RETURN(Device* const device, placement().ForOps(request.device, program.tables()));
  const bool changes = !program.updated_tables().empty();
  ASSIGN_OR_RETURN(RequestLedger::Claim claim,
                   database_->ledger().Begin(changes ? request.request_id : ""));
  ASSIGN_OR_RETURN(const bool repeat, claim.has_id()
                                          ? claim.IsRepeat(FingerprintOf(request, program.tables()),
                                                           TargetsOf(program.updated_tables()))
                                          : false);
  ASSIGN_OR_RETURN(const Streams streams, changes
                                              ? placement().LeaseToChange(program.tables(), device)
                                              : placement().Lease(program.tables(), device));

  // It holds the writer locks throughout, so it updates the very rows that it has read.
  std::optional<Transaction> transaction;
  if (changes && !repeat) {
    ASSIGN_OR_RETURN(auto begun, database_->Begin(claim, program.tables(), streams));
    transaction.emplace(std::move(begun));
  }
  UpdateChange updates;
  OutputBudget step_budget(kIntermediatesPerReply * max_message_bytes_, "4 x --max-message-size");
  ASSIGN_OR_RETURN(const Tensors outputs,
                   program.Run({streams, *device, step_budget,
                                transaction ? &transaction->locks() : nullptr, updates}));

  // The reply is complete before the commit, so that a refusal has changed nothing.
  api::Reply reply = WithTableFacts(
      program.tables(),
      {.device = placement().Describe(program.tables(), device), .repeated = repeat});
  OutputBudget reply_budget = ReplyBudget();
  for (size_t i = 0; i < outputs.size(); ++i) {
    RETURN_IF_ERROR(reply_budget.Reserve(outputs[i].dtype(), outputs[i].shape()));
    ASSIGN_OR_RETURN(Tensor host, streams.ToHost(outputs[i]));
    reply.tensors.push_back({request.outputs[i], std::move(host)});
  }
  if (transaction) {
    RETURN_IF_ERROR(MemoryMeter::SetAside(kEncodingBytesPerOutput * std::ssize(outputs)));
    RETURN_IF_ERROR(transaction->Commit(updates, program.updated_tables()));
  }
  return reply;
}

}  // namespace sparseops
