#pragma once

#include <functional>

#include "common/api/calls.h"
#include "server/durability/commit.h"

namespace sparseops {

// Changes a table's settings. The constructor's arguments outlive it. Unlike other changes, it may
// be committed again after a failure.
class AlterChange final : public Change {
 public:
  AlterChange(Table& table, const api::AlterTableRequest& request);
  AlterChange(Table& table, const stored::Alter& logged);

  absl::Status Reserve(const WriterLocks& locks) override;
  Actions Describe() override;
  absl::Status Apply(const PublishLocks& locks) override;
  // It need not be counted, because a shard that has lost it has other settings than the rest.
  bool counts() const override { return false; }

  // Returns whether Reserve has succeeded.
  bool has_reserved() const { return alteration_.spec != nullptr; }
  // Returns whether it has been applied, and the new settings differ from the old ones.
  bool has_altered() const { return has_altered_; }

 private:
  Table& table_;
  // Works out the new settings. It runs under the writer lock, since they depend on the old ones.
  std::function<absl::StatusOr<ParsedSpec>()> new_spec_;
  RetentionPolicy::Order order_ = RetentionPolicy::Order::kByAge;
  Table::Alteration alteration_;
  bool has_altered_ = false;
};

}  // namespace sparseops
