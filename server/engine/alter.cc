#include "server/engine/alter.h"

namespace sparseops {
namespace {

// Returns `spec` with the settings that the request names.
absl::StatusOr<ParsedSpec> Altered(ParsedSpec spec, const api::AlterTableRequest& request) {
  const api::TableSpec& wanted = request.spec;
  ASSIGN_OR_RETURN(const ParsedDefaults defaults, ParseDefaults(wanted.defaults));
  for (const std::string_view field : request.fields) {
    if (field == "max_rows") {
      spec.retention.max_rows = wanted.max_rows;
    } else if (field == "ttl") {
      spec.retention.ttl = wanted.ttl;
    } else if (field == "admit_after") {
      spec.retention.admit_after = wanted.admit_after;
    } else if (field == "pooling") {
      spec.defaults.pooling = defaults.pooling;
    } else if (field == "padding_key") {
      spec.defaults.padding_key = defaults.padding_key;
    } else if (field == "missing") {
      spec.defaults.missing = defaults.missing;
    } else if (field != "optimizer") {
      return Invalid(Quoted(field),
                     " cannot be altered; optimizer, max_rows, ttl, admit_after, pooling, "
                     "padding_key, missing can");
    } else if (spec.optimizer && wanted.optimizer &&
               spec.optimizer->def().name == wanted.optimizer->name) {
      ASSIGN_OR_RETURN(spec.optimizer,
                       Within("optimizer", spec.optimizer->With(wanted.optimizer->settings)));
    } else {
      return Invalid("the optimizer is ", spec.optimizer ? spec.optimizer->def().name : "none",
                     " and only its settings can change; for another kind, export the table and "
                     "import it with that optimizer");
    }
  }
  return spec;
}

// Returns whether some alteration turns the first spec into the second.
bool CanBecome(const ParsedSpec& from, const ParsedSpec& to) {
  api::AlterTableRequest request = {
      .fields = {"max_rows", "ttl", "admit_after", "pooling", "padding_key", "missing"},
      .spec = Unparse(to)};
  if (to.optimizer) request.fields.emplace_back("optimizer");
  const absl::StatusOr<ParsedSpec> altered = Altered(from, request);
  return altered.ok() && *altered == to;
}

}  // namespace

AlterChange::AlterChange(Table& table, const api::AlterTableRequest& request) : table_(table) {
  new_spec_ = [&table, &request]() -> absl::StatusOr<ParsedSpec> {
    // This is checked again because another alteration may have had the lock first.
    RETURN_IF_ERROR(table.CheckExpectation(request.expected));
    return Altered(*table.spec(), request);
  };
}

AlterChange::AlterChange(Table& table, const stored::Alter& logged) : table_(table) {
  if (logged.rules == 0) order_ = RetentionPolicy::Order::kByKey;
  new_spec_ = [&table, &logged]() -> absl::StatusOr<ParsedSpec> {
    ASSIGN_OR_RETURN(ParsedSpec spec, stored::ToTableSpec(logged.spec));
    if (!CanBecome(*table.spec(), spec)) return InTable(table, Invalid("it has another layout"));
    return spec;
  };
}

absl::Status AlterChange::Reserve(const WriterLocks& locks) {
  ASSIGN_OR_RETURN(ParsedSpec spec, new_spec_());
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
