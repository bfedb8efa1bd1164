#pragma once

#include "server/tables/table.h"

namespace sparseops {

// Fills a new table in bulk, from an import or from a file. It is for one thread, and nothing else
// may use the table before Finish.
class TableBuilder : private PublishAccess {
 public:
  // Returns the spec with which to create the table. It lacks the retention settings, so that no
  // row is evicted before all of them are in.
  static ParsedSpec BlankSpec(ParsedSpec spec) {
    spec.retention = {};
    return spec;
  }

  // `table` has been created from BlankSpec(state.spec), with Table::Start::kBlank.
  TableBuilder(TablePtr table, TableState state)
      : table_(std::move(table)), state_(std::move(state)) {}

  Table& table() const { return *table_; }
  bool evicts() const { return state_.spec.retention.evicts(); }

  // Gives the table's indexes the KeyIndex::capacity that they had when it was stored, so that it
  // takes no more memory than it did then. This comes before anything is added.
  absl::Status SizeIndexes(int64_t key_capacity, std::span<const int64_t> candidate_capacities);
  // Takes the memory for the stamps of `rows` rows, if the table evicts.
  absl::Status ReserveStamps(int64_t rows);

  struct Block {
    Tensor records;  // It is on the host, and has one record in each row.
    Bounds bounds;   // These cover the numbers in the records.
    // Without keys, the records are consecutive ones of a fixed table, from number `first` on.
    int64_t first = 0;
    std::span<const int64_t> keys;
    // Each of these has a value for every key, or is empty.
    std::span<const int64_t> stamps;
    std::span<const uint16_t> coarse_times;
  };
  // Refuses a key that the table already has.
  absl::Status AddRows(const Block& block);
  absl::Status AddCandidates(std::span<const Admission::Candidate> candidates) {
    return table_->retention(*this).admission().Add(candidates, table_->host_memory());
  }

  // Gives the table its state, whose steps and times must not exceed `max_count`. The table's clock
  // is stopped.
  absl::StatusOr<TablePtr> Finish(int64_t max_count) &&;

 private:
  absl::Status AddByKey(Stream& stream, const Block& block);
  absl::Status AddConsecutive(Stream& stream, const Block& block);

  TablePtr table_;
  TableState state_;
  Recency recency_;  // It has either every key or none.
};

}  // namespace sparseops
