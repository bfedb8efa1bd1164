#include "server/engine/update.h"

#include <algorithm>

#include "kernels/base/memory_meter.h"
#include "kernels/core/magnitude.h"
#include "server/engine/step_check.h"

namespace sparseops {

absl::StatusOr<StepPlan> UpdateChange::Plan(const TableStep& step) {
  const Table& table = *step.table;
  if (table.read_only()) return ReadOnlyError(table.name());
  const std::shared_ptr<const ParsedSpec> spec = table.spec();
  if (!spec->optimizer) return InTable(table, absl::FailedPreconditionError("it has no optimizer"));
  if (step.logged_rules != 0) {
    const absl::StatusOr<StepPlan> plan = spec->optimizer->PlanForTable(table.step() + 1, step.lr);
    return plan.ok() ? plan : InTable(table, plan.status());
  }
  // Format version 1 stepped as the ops do, except that it kept a weight that FTRL's slots did not
  // determine.
  ASSIGN_OR_RETURN(StepPlan plan, spec->optimizer->Plan(table.step() + 1, step.lr));
  plan.constants.idle_keep = 1;
  return plan;
}

absl::StatusOr<UpdateChange::TableStep*> UpdateChange::StepOf(Table& table,
                                                              const api::UpdateRequest& request) {
  const auto [entry, is_new] = step_of_table_.emplace(&table, steps_.size());
  if (is_new) {
    steps_.push_back({&table, request.lr, request.in_order});
    RETURN_IF_ERROR(Plan(steps_.back()).status());  // Failing here lets a program name the step.
  }
  TableStep& step = steps_[entry->second];
  if (!is_new && (step.lr != request.lr || step.in_order != request.in_order)) {
    return InTable(table, Invalid("its updates make one step, so lr and duplicates must agree"));
  }
  return &step;
}

absl::Status UpdateChange::Add(const api::UpdateRequest& request, std::span<const TablePtr> tables,
                               const Streams& streams) {
  ASSIGN_OR_RETURN(api::CheckedBatch checked, CheckBatch(request.batch, tables, streams, nullptr));
  const api::CheckedBatch& batch = batches_.emplace_back(std::move(checked));
  Tensors host_grads;
  for (const Tensor& grad : request.grads) {
    ASSIGN_OR_RETURN(host_grads.emplace_back(), streams.ToHost(grad));
  }
  ASSIGN_OR_RETURN(const float largest, batch.CheckUpdate(host_grads));
  tensors_.insert(tensors_.end(), host_grads.begin(), host_grads.end());

  Tensors gpu_grads;
  for (size_t f = 0; f < tables.size(); ++f) {
    const api::CheckedBatch::Part& part = batch.parts()[f];
    const bool on_gpu = streams.IsGpu(tables[f]->device());
    while (on_gpu && gpu_grads.size() < host_grads.size()) {
      ASSIGN_OR_RETURN(gpu_grads.emplace_back(),
                       streams.gpu()->ToDevice(request.grads[gpu_grads.size()]));
      tensors_.push_back(gpu_grads.back());
    }
    ASSIGN_OR_RETURN(TableStep * step, StepOf(*tables[f], request));
    step->sources.push_back({&part.bags, part.Columns(on_gpu ? gpu_grads : host_grads)});
    step->host_gradients.push_back(part.Columns(host_grads));
    step->largest_gradient = std::max(step->largest_gradient, largest);
  }
  return absl::OkStatus();
}

absl::Status UpdateChange::Add(const stored::Step& logged, Table& table, const Streams& streams) {
  if (logged.sources.empty()) return Invalid("a step has no gradients");
  ASSIGN_OR_RETURN(TableStep * step, StepOf(table, {.lr = logged.lr, .in_order = logged.in_order}));
  step->logged_rules = logged.rules;
  for (const auto& [keys, lengths, scales, of_bags] : logged.sources) {
    Offsets& offsets = logged_offsets_.emplace_back();
    if (lengths) {
      const Tensor given = Tensor::View(DType::kInt64, {std::ssize(*lengths)}, lengths->data());
      ASSIGN_OR_RETURN(offsets, Offsets::FromLengths("lengths", given, {"keys", std::ssize(keys)}));
    } else {
      offsets = Offsets::Uniform(std::ssize(keys), 1);
    }
    const Tensor host =
        Tensor::View(DType::kFloat32, {offsets.bags().size(), table.layout().dim}, of_bags.data());
    if (host.size() != std::ssize(of_bags) || (scales && scales->size() != keys.size())) {
      return Invalid("the gradients do not match the keys");
    }
    ASSIGN_OR_RETURN(tensors_.emplace_back(), streams.On(table.device()).ToDevice(host));
    const BagSet::Args bags = {
        .keys = keys, .bags = offsets.bags(), .weights = scales ? scales->data() : nullptr};
    step->sources.push_back({&logged_bags_.emplace_back(bags), RowsOf(tensors_.back())});
    step->largest_gradient = std::max(step->largest_gradient, BoundMagnitude(of_bags));
  }
  return absl::OkStatus();
}

stored::Gradients UpdateChange::Describe(const BagSet& set, Strided gradients, int64_t dim) {
  const Bags bags = set.bags();
  stored::Gradients logged = {.keys = set.keys()};
  if (bags.size() != bags.total() || bags.Longest() > 1) {
    Buffer<int64_t> lengths(bags.size());
    for (int64_t bag = 0; bag < bags.size(); ++bag) lengths[bag] = bags.length(bag);
    logged.lengths = Hold(std::move(lengths));
  }
  if (set.scaled()) {
    Buffer<float> scales(bags.total());
    for (int64_t bag = 0; bag < bags.size(); ++bag) {
      for (int64_t i = bags.start(bag); i < bags.start(bag + 1); ++i) {
        scales[i] = set.Scale<float>(bag, i);
      }
    }
    logged.scales = Hold(std::move(scales));
  }
  logged.of_bags = {gradients.Row<float>(0), static_cast<size_t>(bags.size() * dim)};
  if (bags.size() > 1 && gradients.stride != dim * SizeOf(DType::kFloat32)) {
    Buffer<float> packed(logged.of_bags.size());
    for (int64_t bag = 0; bag < bags.size(); ++bag) {
      std::copy_n(gradients.Row<float>(bag), dim, &packed[bag * dim]);
    }
    logged.of_bags = Hold(std::move(packed));
  }
  return logged;
}

Change::Actions UpdateChange::Describe() {
  Actions actions;
  for (const TableStep& step : steps_) {
    stored::Step logged = {.lr = step.lr, .in_order = step.in_order, .rules = stored::kRules};
    for (size_t i = 0; i < step.sources.size(); ++i) {
      logged.sources.push_back(
          Describe(*step.sources[i].bags, step.host_gradients[i], step.table->layout().dim));
    }
    actions.emplace_back(step.table, std::move(logged));
  }
  return actions;
}

absl::Status UpdateChange::Group() {
  for (TableStep& step : steps_) {
    if (step.groups) continue;
    ASSIGN_OR_RETURN(step.groups, GradientGroups::Collect(step.sources));
  }
  return absl::OkStatus();
}

absl::Status UpdateChange::Reserve(const WriterLocks& locks) {
  RETURN_IF_ERROR(Group());
  for (const TableStep& step : steps_) {
    const int64_t bytes = StepScratchBytes(step.groups->groups(), step.table->layout().dim);
    RETURN_IF_ERROR(MemoryMeter::SetAside(bytes));
  }
  for (TableStep& step : steps_) {
    Table& table = *step.table;
    const RecordLayout& layout = table.layout();
    ASSIGN_OR_RETURN(const StepPlan plan, Plan(step));
    Stream& stream = locks.StreamOf(table);
    const std::shared_ptr<const ParsedSpec> spec = table.spec();
    auto reservation = table.Reserve(locks, stream, step.groups->keys(), Table::Start::kInitialized,
                                     step.groups->groups());
    RETURN_IF_ERROR(InTable(table, reservation.status()));
    step.reservation = *std::move(reservation);

    StepJob job = {.dtype = DType::kFloat32,
                   .dim = layout.dim,
                   .groups = step.groups->groups(),
                   .gradients = step.groups->gradients(),
                   .scales = step.groups->scales(),
                   .in_order = step.in_order,
                   .rule = plan.rule,
                   .constants = plan.constants};
    SetRecords(job, step.reservation.records.list, layout);
    SetRowFormat(job, layout.format, step.groups->keys(), spec->init.seed, table.step() + 1);
    const absl::StatusOr<Bounds> bounds = CheckStep(*spec, table.bounds(locks), stream, job,
                                                    step.groups->keys(), step.largest_gradient);
    if (!step.logged_rules) RETURN_IF_ERROR(InTable(table, bounds.status()));
    step.bounds = bounds.value_or(Bounds::Unknown());
    (locks.streams().IsGpu(table.device()) ? gpu_jobs_ : cpu_jobs_).push_back(job);
  }
  return absl::OkStatus();
}

absl::Status UpdateChange::Apply(const PublishLocks& locks) {
  const Streams& streams = locks.streams();
  // The GPU goes first, since it may still refuse for lack of scratch memory.
  if (!gpu_jobs_.empty()) RETURN_IF_ERROR(StepRows(*streams.gpu(), gpu_jobs_));
  if (absl::Status status = StepRows(streams.cpu(), cpu_jobs_); !status.ok()) {
    if (gpu_jobs_.empty()) return status;
    return absl::UnavailableError(Cat("only the GPU's tables were stepped: ", status.message()));
  }
  for (TableStep& step : steps_) {
    step.table->Publish(locks, locks.StreamOf(*step.table), step.reservation);
    step.table->bounds(locks).Include(step.bounds);
    ++step.table->counters().step;
  }
  return absl::OkStatus();
}

void UpdateChange::Cancel(const WriterLocks& locks) {
  for (TableStep& step : steps_) step.table->Cancel(locks, step.reservation);
}

}  // namespace sparseops
