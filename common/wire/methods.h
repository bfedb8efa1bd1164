// The methods of the service sparseops.v1.SparseOps. The client calls them from this table, and the
// server registers them from it.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace sparseops {

// Session is not among them, since it only carries the others.
enum class Rpc : uint8_t {
  kCreateTable,
  kAlterTable,
  kRenameTable,
  kDropTable,
  kGetTable,
  kListTables,
  kLookup,
  kUpdate,
  kRead,
  kWrite,
  kDelete,
  kCallOp,
  kRunProgram,
  kRunUpdateProgram,
  kListOps,
  kExport,
  kImport,
};

// What a method does, which decides the rights that it needs and how it may be retried.
enum class Effect : uint8_t { kReads, kChangesRows, kChangesTables };

struct RpcInfo {
  const char* path;  // for gRPC
  const char* name;  // for metrics and errors
  Effect effect;
  bool streams = false;
};

inline constexpr std::string_view kNativePathPrefix = "/sparseops.v1.SparseOps/";
inline constexpr char kSessionPath[] = "/sparseops.v1.SparseOps/Session";

// In the order of Rpc.
inline constexpr auto kRpcs = std::to_array<RpcInfo>({
    {"/sparseops.v1.SparseOps/CreateTable", "create_table", Effect::kChangesTables},
    {"/sparseops.v1.SparseOps/AlterTable", "alter_table", Effect::kChangesTables},
    {"/sparseops.v1.SparseOps/RenameTable", "rename_table", Effect::kChangesTables},
    {"/sparseops.v1.SparseOps/DropTable", "drop_table", Effect::kChangesTables},
    {"/sparseops.v1.SparseOps/GetTable", "get_table", Effect::kReads},
    {"/sparseops.v1.SparseOps/ListTables", "list_tables", Effect::kReads},
    {"/sparseops.v1.SparseOps/Lookup", "lookup", Effect::kReads},
    {"/sparseops.v1.SparseOps/Update", "update", Effect::kChangesRows},
    {"/sparseops.v1.SparseOps/Read", "read", Effect::kReads},
    {"/sparseops.v1.SparseOps/Write", "write", Effect::kChangesRows},
    {"/sparseops.v1.SparseOps/Delete", "delete", Effect::kChangesRows},
    {"/sparseops.v1.SparseOps/CallOp", "op", Effect::kReads},
    {"/sparseops.v1.SparseOps/RunProgram", "program", Effect::kReads},
    {"/sparseops.v1.SparseOps/RunUpdateProgram", "update_program", Effect::kChangesRows},
    {"/sparseops.v1.SparseOps/ListOps", "list_ops", Effect::kReads},
    {"/sparseops.v1.SparseOps/Export", "export", Effect::kReads, /*streams=*/true},
    {"/sparseops.v1.SparseOps/Import", "import", Effect::kChangesTables, /*streams=*/true},
});
static_assert(kRpcs.size() == static_cast<size_t>(Rpc::kImport) + 1);

constexpr const RpcInfo& InfoOf(Rpc rpc) { return kRpcs[static_cast<size_t>(rpc)]; }

constexpr bool IsChange(Rpc rpc) { return InfoOf(rpc).effect != Effect::kReads; }

// The method's name in service.proto, such as "Lookup". A session's requests use it.
constexpr std::string_view ProtoNameOf(Rpc rpc) {
  return InfoOf(rpc).path + kNativePathPrefix.size();
}

}  // namespace sparseops
