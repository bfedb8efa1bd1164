// The tables that a load test runs against.
#pragma once

#include <string>
#include <vector>

#include "client/load/workload.h"
#include "sparseops/client.h"

namespace sparseops::load {

// Describes one of the server's own tables, or `max_rows` of its rows. Of a keyed one it takes keys
// that have rows, a million unless told; or that many new keys if none has.
absl::StatusOr<Workload::Table> DescribeTable(const client::Client& client,
                                              const client::TableInfo& info,
                                              std::optional<int64_t> max_rows);

// A preset's tables, under names that no other table has.
class ScratchTables {
 public:
  // The client must not be interruptible: a cancelled creation could land after the drop.
  explicit ScratchTables(client::Client client) : client_(std::move(client)) {}

  // Creates the table and sets its name.
  absl::Status Create(const Workload& workload, Workload::Table& table);
  // An error names the tables that may be left.
  absl::Status DropAll();

 private:
  std::string NameOf(int index) const { return Cat(prefix_, index); }

  client::Client client_;
  std::string prefix_ = Cat("load-", client::NewRequestId(), "-");
  int count_ = 0;
};

}  // namespace sparseops::load
