#include "server/engine/alter.h"

namespace sparseops {
namespace {

// Returns `spec` with the settings that the request names.
absl::StatusOr<TableSpec> Altered(TableSpec spec, const AlterTableRequest& request) {
  for (const std::string_view field : request.fields) {
    if (field == "max_rows") {
      spec.retention.max_rows = request.retention.max_rows;
    } else if (field == "ttl") {
      spec.retention.ttl = request.retention.ttl;
    } else if (field == "admit_after") {
      spec.retention.admit_after = request.retention.admit_after;
    } else if (field == "pooling") {
      spec.defaults.pooling = request.defaults.pooling;
    } else if (field == "padding_key") {
      spec.defaults.padding_key = request.defaults.padding_key;
    } else if (field == "missing") {
      spec.defaults.missing = request.defaults.missing;
    } else if (field != "optimizer") {
      return Invalid(Quoted(field),
                     " cannot be altered; optimizer, max_rows, ttl, admit_after, pooling, "
                     "padding_key, missing can");
    } else if (spec.optimizer && request.optimizer &&
               spec.optimizer->def().name == request.optimizer->name) {
      ASSIGN_OR_RETURN(spec.optimizer,
                       Within("optimizer", spec.optimizer->With(request.optimizer->settings)));
    } else {
      return Invalid("the optimizer is ", spec.optimizer ? spec.optimizer->def().name : "none",
                     " and only its settings can change; for another kind, export the table and "
                     "import it with that optimizer");
    }
  }
  return spec;
}

// Returns whether some alteration turns the first spec into the second.
bool CanBecome(const TableSpec& from, const TableSpec& to) {
  AlterTableRequest request = {
      .fields = {"max_rows", "ttl", "admit_after", "pooling", "padding_key", "missing"},
      .retention = to.retention,
      .defaults = to.defaults};
  if (to.optimizer) {
    request.fields.emplace_back("optimizer");
    request.optimizer = {std::string(to.optimizer->def().name), to.optimizer->settings().values()};
  }
  const absl::StatusOr<TableSpec> altered = Altered(from, request);
  return altered.ok() && *altered == to;
}

}  // namespace

AlterChange::AlterChange(Table& table, const AlterTableRequest& request) : table_(table) {
  new_spec_ = [&table, &request]() -> absl::StatusOr<TableSpec> {
    // This is checked again because another alteration may have had the lock first.
    RETURN_IF_ERROR(table.CheckExpectation(request.expected));
    return Altered(*table.spec(), request);
  };
}

AlterChange::AlterChange(Table& table, const stored::Alter& logged) : table_(table) {
  if (logged.rules == 0) order_ = RetentionPolicy::Order::kByKey;
  new_spec_ = [&table, &logged]() -> absl::StatusOr<TableSpec> {
    ASSIGN_OR_RETURN(TableSpec spec, stored::ToTableSpec(logged.spec));
    if (!CanBecome(*table.spec(), spec)) return InTable(table, Invalid("it has another layout"));
    return spec;
  };
}

absl::Status AlterChange::Reserve(const WriterLocks& locks) {
  ASSIGN_OR_RETURN(TableSpec spec, new_spec_());
  ASSIGN_OR_RETURN(alteration_, table_.PrepareAlter(locks, std::move(spec), order_));
  return absl::OkStatus();
}

Change::Actions AlterChange::Describe() {
  return {{&table_, stored::Alter{stored::FromTableSpec(*alteration_.spec), stored::kRules}}};
}

absl::Status AlterChange::Apply(const PublishLocks& locks) {
  has_altered_ = *alteration_.spec != *table_.spec();
  table_.Alter(locks, alteration_);
  return absl::OkStatus();
}

}  // namespace sparseops
