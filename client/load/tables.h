// The tables that a load test runs against.
#pragma once

#include <optional>
#include <string>

#include "client/load/workload.h"
#include "kernels/base/status.h"
#include "sparseops/client.h"

namespace sparseops::load {

// Describes one of the server's own tables for a workload, which will use at most `max_rows` of its
// rows. For a keyed table it fetches keys that have rows, by default up to a million. If that table
// is empty, the workload uses that many consecutive keys from 0.
absl::StatusOr<Workload::Table> DescribeTable(const client::Client& client,
                                              const client::TableInfo& info,
                                              std::optional<int64_t> max_rows);

// Creates a preset's tables under unique names, and drops them again. It is not thread-safe. The
// destructor drops nothing, so call DropAll, even after Create has failed.
class ScratchTables {
 public:
  // The client must not be interruptible, because the server could carry out a cancelled creation
  // after the drop.
  explicit ScratchTables(client::Client client) : client_(std::move(client)) {}

  // Creates the table and sets its name.
  absl::Status Create(const Workload& workload, Workload::Table& table);
  // Drops the tables. If that fails, the error says which of them may be left.
  absl::Status DropAll();

 private:
  std::string NameOf(int index) const { return Cat(prefix_, index); }

  client::Client client_;
  std::string prefix_ = Cat("load-", client::NewRequestId(), "-");
  int count_ = 0;
};

}  // namespace sparseops::load
