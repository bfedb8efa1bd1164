#pragma once

#include <cstdint>

namespace sparseops::client {

enum class Method : uint8_t {
  kGetTable,
  kListTables,
  kLookup,
  kRead,
  kCallOp,
  kListOps,
  kRunProgram,
  kExport,
  // The rest are changes.
  kCreateTable,
  kAlterTable,
  kRenameTable,
  kDropTable,
  kUpdate,
  kWrite,
  kDelete,
  kRunUpdateProgram,
  kImport,
};

inline constexpr int kMethods = static_cast<int>(Method::kImport) + 1;

constexpr bool IsChange(Method method) { return method >= Method::kCreateTable; }

}  // namespace sparseops::client
