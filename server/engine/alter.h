// Changing a table's settings.
#pragma once

#include "common/api/requests.h"
#include "server/durability/commit.h"

namespace sparseops {

// Whether some alteration turns the first into the second.
bool CanBecome(const TableSpec& from, const TableSpec& to);

// Borrows its arguments.
class AlterChange final : public Change {
 public:
  AlterChange(Table& table, const AlterTableRequest& request) : table_(table), request_(request) {}

  absl::Status Reserve(const Streams& streams) override;
  Actions Describe() override;
  absl::Status Apply(const Streams& streams) override;
  // A shard that lacks it shows that by its settings.
  bool counts() const override { return false; }

  bool has_reserved() const { return alteration_.spec != nullptr; }
  bool has_altered() const { return has_altered_; }

 private:
  Table& table_;
  const AlterTableRequest& request_;
  Table::Alteration alteration_;
  bool has_altered_ = false;
};

}  // namespace sparseops
