// What tells two changes with the same request id apart.
#pragma once

#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

#include <map>

#include <span>

#include "common/api/requests.h"
#include "server/durability/ledger.h"
#include "server/engine/transfer.h"
#include "server/tables/table.h"

namespace sparseops {

Fingerprint FingerprintOf(const TableSpec& spec);
Fingerprint FingerprintOf(const AlterTableRequest& request);
Fingerprint FingerprintOf(const UpdateRequest& request, std::span<const TablePtr> tables);
Fingerprint FingerprintOf(const RowsRequest& request);
Fingerprint FingerprintOf(const ProgramRequest& request, std::span<const TablePtr> tables);
Fingerprint FingerprintOf(std::span<const TableHeader> imported);

// Of an import's headers and contents, wherever a table's blocks are cut.
class ImportFingerprint {
 public:
  explicit ImportFingerprint(std::span<const TableHeader> headers)
      : done_(FingerprintOf(headers)) {}
  void Add(const TableBlock& block);
  Fingerprint Finish() const;

 private:
  Fingerprint done_;
  size_t table_ = 0;
  std::map<std::string, XXH3_state_t> columns_;  // of that table
};

// For a change to the rows or settings of these tables.
RequestLedger::Targets TargetsOf(std::span<const TablePtr> tables);

}  // namespace sparseops
