// The arguments and results of the client's calls. They are plain values, unless they say that they
// borrow something.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "sparseops/api.h"

namespace sparseops::client {

// The client shares these with the server. They are described in api.h.
using api::Batch;
using api::Feature;
using api::HasOutputPerFeature;
using api::Initializer;
using api::LookupDefaults;
using api::Missing;
using api::OpInfo;
using api::Optimizer;
using api::Pooling;
using api::TableInfo;
using api::TableSpec;

// A limit on one call with all its retries, or on one message of an import or an export. Without a
// value, a call may wait for ever.
using Timeout = std::optional<std::chrono::duration<double>>;

// `ca`, `cert` and `key` are the paths of PEM files.
struct TlsOptions {
  std::string ca;    // who may sign the server's certificate; when empty, the system's authorities
  std::string cert;  // with `key`, for a server that asks for a client certificate
  std::string key;
  std::string server_name;  // the name on the server's certificate; when empty, the address's host
};

struct ClientOptions {
  Timeout timeout = std::chrono::seconds(60);
  // While a call waits, it calls this on its own thread 20 times a second. True cancels the call.
  std::function<bool()> interrupted;
  // Whether a small call polls for its reply before it sleeps, which is faster but uses more CPU.
  bool poll = true;
  // Whether a call is sent again when its server is unreachable or overloaded.
  bool retry = true;
  // How long a call keeps trying a server that this client has never reached.
  Timeout connect_timeout = std::chrono::seconds(2);
  std::string token;
  std::optional<TlsOptions> tls;
  // Allows the token to leave this machine without TLS.
  bool insecure = false;
  // Passes large tensors in shared memory. Every server must be on this host, and must run with
  // --allow-shared-memory.
  bool shared_memory = false;
};

// Removes a setting in TableChanges.
struct NoLimit {};

// The settings that AlterTable changes. Those that are left out keep their values.
struct TableChanges {
  std::optional<Optimizer> optimizer;  // must be of the table's kind
  std::variant<std::monostate, NoLimit, int64_t> max_rows;
  std::variant<std::monostate, NoLimit, double> ttl;
  std::optional<int64_t> admit_after;
  // These are as in LookupDefaults. An empty string or NoLimit removes the default.
  std::optional<std::string> pooling;
  std::variant<std::monostate, NoLimit, int64_t> padding_key;
  std::optional<std::string> missing;
};

// Every change has a `request_id` among its options. If it is empty, the client makes a new one.

struct CreateOptions {
  std::string device;  // "auto" when empty
  bool exist_ok = false;
  std::string request_id;
};

struct LookupOptions {
  std::optional<Missing> missing;  // without it, each table's default
  DType dtype = DType::kFloat32;   // or a 16-bit float
  std::optional<Tensor> out;       // receives the single output, and must have its dtype and shape
};

struct UpdateOptions {
  std::optional<double> lr;  // replaces the optimizers' own learning rates for this call
  bool in_order = false;     // steps a repeated key once for each gradient, not once with their sum
  std::string request_id;
};

struct ReadOptions {
  std::string slot;  // reads this optimizer slot instead of the weights
  Missing missing = Missing::kInitial;
};

struct WriteOptions {
  std::string slot;  // writes this optimizer slot instead of the weights
  std::string request_id;
};

struct ChangeOptions {
  std::string request_id;
};

struct RenameOptions {
  bool replace = false;  // drops a table that already has the new name
  std::string request_id;
};

struct RunOptions {
  std::string device;  // for the ops; when empty, the GPU if one of the program's tables is there
  std::string request_id;
};

// Is called on the calling thread after each block of a transfer, with the bytes moved so far and
// the total.
using Progress = std::function<void(int64_t done, int64_t total)>;

struct ImportOptions {
  std::string dtype;                   // when empty, the source's; int8 and int4 drop its optimizer
  std::optional<Optimizer> optimizer;  // if its kind is not the file's, its slots start afresh
  bool replace = false;
  std::string device;
  std::string request_id;
  Progress progress;
  // Makes a keyed table from a matrix that has no keys. It has an int32 or int64 key for each row.
  std::optional<Tensor> keys;
  // These two are for a file of ids and vectors that could be read in more than one way.
  std::string ids;             // "integers" or "strings"
  std::optional<bool> header;  // whether its first line is a header

  LookupDefaults defaults;  // the table keeps the file's value of each one that this leaves out
};

struct ReshardOptions {
  std::vector<std::string> tables;  // when empty, all that do not come from --load
  bool replace = false;
  std::string request_id;
  Progress progress;
};

struct RestoreOptions {
  std::vector<std::string> tables;  // when empty, all that the shard has lost
  bool dry_run = false;             // only reports what would be restored
  Progress progress;
};

// A table whose share RestoreShard has put back.
struct Restored {
  std::string name;
  int64_t export_step = 0;  // the restored rows have had this many updates
  int64_t step = 0;         // the rows of the other shards have had this many
};

// Rows of floats to import. It borrows them, and its strides are in bytes.
struct Matrix {
  template <typename Float>
  static Matrix RowMajor(const Float* data, int64_t rows, int64_t dim) {
    constexpr int64_t kSize = sizeof(Float);
    return {kDTypeOf<Float>, data, rows, dim, dim * kSize, kSize};
  }

  DType dtype = DType::kFloat32;
  const void* data = nullptr;
  int64_t rows = 0;
  int64_t dim = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  const int64_t* keys = nullptr;  // one for each row, to make a keyed table
};

// A table that the caller produces block by block while it is imported. It may have any of the
// columns of an export: "rows", "keys", the optimizer's slots, "changed" and "candidates".
struct TableBlocks {
  using Column = api::Column;
  // Returns the next block, or no columns after the last one. A block has either "candidates" alone
  // or equally many entries of each other column. Its tensors are not read after the next call.
  using Next = std::function<absl::StatusOr<std::vector<NamedTensor>>()>;

  std::string name;
  TableSpec spec;
  int64_t step = 0;
  int64_t clock = 0;
  std::vector<Column> columns;
  std::function<Next()> open;  // starts from the first block; a retried import calls it again
};

// The result of a call that returns tensors.
struct Outputs {
  Tensors tensors;
  std::string device;  // where the call ran
  // The version of each feature's table. For a program, those of its tables in order of first use.
  std::vector<int64_t> versions;
  bool repeated = false;  // as in Change; the tensors then come from the tables as they are now
};

// The result of a change.
struct Change {
  std::string request_id;
  std::string device;
  bool repeated = false;  // its request id had been applied before, so this call changed nothing
};

struct Imported {
  using Table = api::ImportedTable;

  std::vector<Table> tables;
  std::string request_id;
  bool repeated = false;             // as in Change; the errors are then 0
  std::vector<std::string> skipped;  // the file's tensors that are in no table, such as biases
};

}  // namespace sparseops::client
