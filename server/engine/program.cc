#include "server/engine/program.h"

#include <algorithm>

#include "kernels/base/hash_map.h"
#include "kernels/base/work_scope.h"
#include "kernels/ops/registry.h"
#include "server/engine/lookup.h"

namespace sparseops {
namespace {

absl::Status InStep(size_t step, const absl::Status& status) {
  return status.ok() ? status : Within(Cat("step ", step), status);
}

bool IsLookup(const api::ProgramStep& step) {
  return std::holds_alternative<api::LookupRequest>(step.call);
}

std::span<const api::Feature> FeaturesOf(const api::ProgramStep& step) {
  if (const auto* lookup = std::get_if<api::LookupRequest>(&step.call))
    return lookup->batch.features;
  if (const auto* update = std::get_if<api::UpdateRequest>(&step.call))
    return update->batch.features;
  return {};
}

// Numbers values in the order in which they are defined.
class ValueNames {
 public:
  size_t size() const { return numbers_.size(); }

  absl::Status Define(std::string_view name) {
    if (numbers_.emplace(name, numbers_.size()).second) return absl::OkStatus();
    return Invalid("the value ", Quoted(name), " is defined twice");
  }

  absl::StatusOr<size_t> Find(std::string_view name) const {
    if (const auto entry = numbers_.find(name); entry != numbers_.end()) return entry->second;
    return Invalid(Quoted(name), " is not an input or the output of an earlier step");
  }

 private:
  HashMap<std::string_view, size_t> numbers_;
};

}  // namespace

absl::Status Program::FindTables(const Catalog& catalog) {
  std::vector<std::string_view> names;
  std::vector<size_t> first_steps;
  for (size_t i = 0; i < request_->steps.size(); ++i) {
    for (const api::Feature& feature : FeaturesOf(request_->steps[i])) {
      RETURN_IF_ERROR(WorkScope::Check());
      if (std::ranges::count(names, feature.table) > 0) continue;
      if (names.size() == api::kMaxProgramSteps) {
        return Invalid("a program may use at most ", api::kMaxProgramSteps, " tables");
      }
      first_steps.push_back(i);
      names.push_back(feature.table);
    }
  }
  // The tables are found all at once, so that a replacement cannot come between two of them.
  absl::StatusOr<std::vector<TablePtr>> found = catalog.Find(names);
  for (size_t i = 0; !found.ok() && i < names.size(); ++i) {  // This finds the step to blame.
    RETURN_IF_ERROR(InStep(first_steps[i], catalog.Find(names[i]).status()));
  }
  ASSIGN_OR_RETURN(tables_, std::move(found));
  return absl::OkStatus();
}

absl::Status Program::ResolveCall(Step& step) {
  const auto& call = step.source->call;
  const bool updates = std::holds_alternative<api::UpdateRequest>(call);
  if (!updates && !updated_tables_.empty()) return Invalid("only updates may follow an update");
  if (const auto* op = std::get_if<api::OpRequest>(&call)) {
    ASSIGN_OR_RETURN(step.op, FindOp(op->op));
    return absl::OkStatus();
  }
  for (const api::Feature& feature : FeaturesOf(*step.source)) {
    RETURN_IF_ERROR(WorkScope::Check());
    step.tables.push_back(*std::ranges::find(tables_, feature.table, &Table::name));
    if (updates) updated_tables_.push_back(step.tables.back());
  }
  return CheckFeatureCount(std::ssize(step.tables));
}

absl::StatusOr<Program> Program::Resolve(const api::ProgramRequest& request,
                                         const Catalog& catalog) {
  RETURN_IF_ERROR(api::CheckStepCount(request.steps.size()));
  WorkScope::MarkOpenEnded();
  Program program(request);
  RETURN_IF_ERROR(program.FindTables(catalog));
  ValueNames names;
  const auto use = [&](std::string_view name) -> absl::StatusOr<size_t> {
    ASSIGN_OR_RETURN(const size_t value, names.Find(name));
    program.last_use_.resize(names.size());
    program.last_use_[value] = program.steps_.size();
    return value;
  };
  const auto add_step = [&](const api::ProgramStep& source) -> absl::Status {
    Step step = {.source = &source, .first_output = names.size()};
    RETURN_IF_ERROR(program.ResolveCall(step));
    for (const api::ProgramStep::Argument& argument : source.inputs) {
      ASSIGN_OR_RETURN(step.inputs.emplace_back(), use(argument.value));
    }
    for (const std::string_view output : source.outputs) RETURN_IF_ERROR(names.Define(output));
    program.steps_.push_back(std::move(step));
    return absl::OkStatus();
  };

  for (const NamedTensor& input : request.inputs) RETURN_IF_ERROR(names.Define(input.name));
  for (size_t i = 0; i < request.steps.size(); ++i) {
    RETURN_IF_ERROR(InStep(i, add_step(request.steps[i])));
  }
  for (const std::string_view output : request.outputs) {
    ASSIGN_OR_RETURN(program.outputs_.emplace_back(), Within("outputs", use(output)));
  }
  program.last_use_.resize(names.size());
  return program;
}

absl::StatusOr<Tensors> Program::RunStep(const Step& step, std::vector<NamedTensor> arguments,
                                         const Context& context, const ReadAccess* access,
                                         LookupCounts& counts) const {
  const Streams& streams = context.streams;
  if (const auto* op = std::get_if<api::OpRequest>(&step.source->call)) {
    Stream& stream = step.op->host_only ? streams.cpu() : streams.On(context.device);
    for (NamedTensor& argument : arguments) {
      if (&stream != &streams.cpu()) break;
      ASSIGN_OR_RETURN(argument.tensor, streams.ToHost(argument.tensor));
    }
    ASSIGN_OR_RETURN(OpCall call,
                     OpCall::Bind(*step.op, arguments, op->attributes, request_->device));
    return call.Run(stream, context.budget);
  }
  if (const auto* source = std::get_if<api::LookupRequest>(&step.source->call)) {
    return Named("lookup", [&]() -> absl::StatusOr<Tensors> {
      api::LookupRequest lookup = *source;
      RETURN_IF_ERROR(SetTensors(lookup, std::move(arguments)));
      return PoolBatch(*access, lookup, step.tables, streams, context.budget, counts);
    });
  }
  return Named("update", [&]() -> absl::StatusOr<Tensors> {
    api::UpdateRequest update = std::get<api::UpdateRequest>(step.source->call);
    RETURN_IF_ERROR(SetTensors(update, std::move(arguments)));
    if (context.writer_locks != nullptr) {
      RETURN_IF_ERROR(context.updates.Add(update, step.tables, streams));
    }
    return Tensors();
  });
}

absl::StatusOr<Tensors> Program::Run(const Context& context) const {
  Tensors values(last_use_.size());
  std::ranges::transform(request_->inputs, values.begin(), &NamedTensor::tensor);
  auto lookups_left = std::ranges::count_if(request_->steps, IsLookup);
  std::optional<ReadLocks> read_locks;  // They are held from the first lookup to the last.
  LookupCounts counts;

  for (size_t i = 0; i < steps_.size(); ++i) {
    const Step& step = steps_[i];
    std::vector<NamedTensor> arguments;
    for (size_t k = 0; k < step.inputs.size(); ++k) {
      arguments.push_back({step.source->inputs[k].name, values[step.inputs[k]]});
    }
    RETURN_IF_ERROR(InStep(i, WorkScope::Check()));
    const bool locks = IsLookup(*step.source) && context.writer_locks == nullptr;
    if (locks && !read_locks) {
      ASSIGN_OR_RETURN(auto taken, ReadLocks::Take(tables_, context.streams));
      read_locks.emplace(std::move(taken));
    }
    const ReadAccess* access = context.writer_locks;
    if (read_locks) access = &*read_locks;
    absl::StatusOr<Tensors> results = RunStep(step, std::move(arguments), context, access, counts);
    RETURN_IF_ERROR(InStep(i, results.status()));
    if (locks && --lookups_left == 0) read_locks.reset();

    const size_t named = step.source->outputs.size();
    if (named > results->size()) {
      return InStep(i, Invalid("it names ", named, " outputs, but has ", results->size()));
    }
    std::move(results->begin(), results->begin() + named, values.begin() + step.first_output);
    // Memory that is freed early is still in cache for the next step.
    for (const size_t value : step.inputs) {
      if (last_use_[value] == i) values[value] = Tensor();
    }
  }
  counts.Publish();
  Tensors outputs;
  for (const size_t value : outputs_) outputs.push_back(values[value]);
  return outputs;
}

}  // namespace sparseops
