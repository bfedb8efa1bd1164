// Describing a change to the RequestLedger, so that it can tell a repeat from another change that
// has the same request id. Fingerprints are stored, so what goes into them must not change.
#pragma once

#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

#include <map>
#include <span>

#include "common/api/calls.h"
#include "common/api/transfer.h"
#include "server/durability/ledger.h"
#include "server/tables/catalog.h"

namespace sparseops {

Fingerprint FingerprintOf(const ParsedSpec& spec);
// `defaults` are those of the request's spec.
Fingerprint FingerprintOf(const api::AlterTableRequest& request, const ParsedDefaults& defaults);
Fingerprint FingerprintOf(const api::UpdateRequest& request, std::span<const TablePtr> tables);
Fingerprint FingerprintOf(const api::RowsRequest& request);
Fingerprint FingerprintOf(const api::ProgramRequest& request, std::span<const TablePtr> tables);
Fingerprint FingerprintOf(std::span<const api::TableHeader> imported);

// Hashes an import's headers and contents. The result does not depend on how a table is split into
// blocks. It is for one thread.
class ImportFingerprint {
 public:
  explicit ImportFingerprint(std::span<const api::TableHeader> headers)
      : done_(FingerprintOf(headers)) {}
  void Add(const api::TableBlock& block);
  Fingerprint Finish() const;

 private:
  Fingerprint done_;
  size_t table_ = 0;
  std::map<std::string, XXH3_state_t> columns_;  // These are the hashes of that table so far.
};

// Describes the tables of a change to rows or settings.
RequestLedger::Targets TargetsOf(std::span<const TablePtr> tables);
// Does the same for a change to the catalog. `if_absent` stands in for the id of a missing table.
RequestLedger::Targets TargetsByName(const Catalog& catalog,
                                     std::span<const std::string_view> names, int64_t if_absent);

}  // namespace sparseops
