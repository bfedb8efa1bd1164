// What tells two changes with the same request id apart.
#pragma once

#include <span>

#include "server/engine/requests.h"
#include "server/engine/transfer.h"
#include "server/tables/ledger.h"

namespace sparseops {

Fingerprint FingerprintOf(const TableSpec& spec);
Fingerprint FingerprintOf(const AlterTableRequest& request);
Fingerprint FingerprintOf(const UpdateRequest& request);
Fingerprint FingerprintOf(const RowsRequest& request);
Fingerprint FingerprintOf(const ProgramRequest& request);
Fingerprint FingerprintOf(std::span<const TableHeader> imported);

}  // namespace sparseops
