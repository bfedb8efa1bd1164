// The arguments and results of the client's calls.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "kernels/core/tensor.h"
#include "sparseops/attribute.h"

namespace sparseops::client {

// For one call with its retries, or one message of an import or export. Without a value a call may
// wait for ever.
using Timeout = std::optional<std::chrono::duration<double>>;

// The paths are those of PEM files.
struct TlsOptions {
  std::string ca;    // who may have signed the server's certificate; when empty, the system's roots
  std::string cert;  // with `key`, for a server that asks for a client certificate
  std::string key;
  std::string server_name;  // expected in the server's certificate; when empty, the address's host
};

struct ClientOptions {
  Timeout timeout = std::chrono::seconds(60);
  // Asked on the calling thread, 20 times a second while a call waits. True cancels the call.
  std::function<bool()> interrupted;
  // Whether a small call polls for its reply before it sleeps. That takes less time, and more CPU.
  bool poll = true;
  // Whether a call is sent again when its server is unreachable or overloaded.
  bool retry = true;
  // How long a call keeps trying a server that this client has never reached.
  Timeout connect_timeout = std::chrono::seconds(2);
  std::string token;
  std::optional<TlsOptions> tls;
  // Lets the token leave this machine without TLS.
  bool insecure = false;
  // Passes large tensors in shared memory. Every server must be on this host, and have
  // --allow-shared-memory.
  bool shared_memory = false;
};

// Such as {"ftrl", {{"lr", 0.1}, {"l1", 0.01}}}. The settings are named as in Python.
struct Optimizer {
  std::string name;  // sgd, momentum, adagrad, rowwise_adagrad, adam or ftrl
  Attributes settings;
};

// A row's initial value, a pure function of the seed and its key.
struct Initializer {
  enum class Kind : uint8_t { kZeros, kUniform, kNormal };

  static Initializer Uniform(double low, double high, uint64_t seed = 0) {
    return {.kind = Kind::kUniform, .low = low, .high = high, .seed = seed};
  }
  static Initializer Normal(double stddev, uint64_t seed = 0) {
    return {.kind = Kind::kNormal, .stddev = stddev, .seed = seed};
  }

  Kind kind = Kind::kZeros;
  double low = 0;
  double high = 0;
  double stddev = 0;
  uint64_t seed = 0;
};

// What a table's lookups and updates do where they do not say.
struct LookupDefaults {
  std::string pooling;  // sum (when empty), mean, sqrtn or max
  // It is in no bag and gets no gradient, but a lookup that pools nothing gives its row, which
  // starts as zeros.
  std::optional<int64_t> padding_key;
  std::string missing;  // for lookups: initial (when empty), zeros or error
};

struct TableSpec {
  int64_t dim = 0;
  std::optional<int64_t> rows;         // keys are 0..rows-1; without it, any 64-bit key
  std::string dtype = "float32";       // or float16, bfloat16, int8, int4
  std::optional<Optimizer> optimizer;  // without one, Update is refused
  Initializer init;
  // For a table without `rows`:
  std::optional<int64_t> max_rows;  // beyond it, the least recently changed rows go
  std::optional<double> ttl;        // a row goes this many seconds after its last change
  int64_t admit_after = 1;          // a key gets a row once updates have named it this often

  LookupDefaults defaults;
};

struct NoLimit {};

// What is left out is kept.
struct TableChanges {
  std::optional<Optimizer> optimizer;  // of the same kind
  std::variant<std::monostate, NoLimit, int64_t> max_rows;
  std::variant<std::monostate, NoLimit, double> ttl;
  std::optional<int64_t> admit_after;
  // As in LookupDefaults. An empty name, or NoLimit, clears one.
  std::optional<std::string> pooling;
  std::variant<std::monostate, NoLimit, int64_t> padding_key;
  std::optional<std::string> missing;
};

struct TableInfo {
  std::string name;
  TableSpec spec;
  std::string device;
  int64_t size = 0;  // rows held
  int64_t bytes = 0;
  int64_t step = 0;  // updates applied
  bool read_only = false;
  int64_t version = 0;  // 1, and one more for each time that the table has been replaced
  // Since this version was put in place:
  int64_t lookups = 0;    // keys looked up
  int64_t misses = 0;     // those of them that had no row
  int64_t evictions = 0;  // rows removed by max_rows or ttl
  // Over shards:
  std::string disagreement;  // why they do not belong together; only ListTables shows such a table
  int64_t lag = 0;           // changes that have reached some shards and not yet all
};

// The values of these two are those on the wire.
enum class Pooling : uint8_t { kSum, kMean, kSqrtN, kMax, kNone };
// What a key without a row reads as.
enum class Missing : uint8_t { kInitial, kZeros, kError };

struct Feature {
  std::string table;
  // Without them, the table's defaults apply.
  std::optional<Pooling> pooling;
  std::optional<int64_t> padding_key;  // counts as absent
  bool no_padding = false;             // the table's padding key counts as any other
};

inline bool HasOutputPerFeature(std::span<const Feature> features) {
  return std::ranges::find(features, Pooling::kNone, &Feature::pooling) != features.end();
}

inline size_t OutputCount(std::span<const Feature> features) {
  return HasOutputPerFeature(features) ? features.size() : 1;
}

// F features of B samples, feature by feature. Without `lengths` or `offsets` there is one
// feature, and a row for each key.
struct Batch {
  std::span<const Feature> features;
  Tensor keys;                    // int32 or int64, as are the next two
  std::optional<Tensor> lengths;  // [F * B]
  std::optional<Tensor> offsets;  // [F * B + 1]
  std::optional<Tensor> weights;  // float32, one a key
};

// In the options of a change, an empty `request_id` is replaced by a new one.

struct CreateOptions {
  std::string device;  // "auto" when empty
  bool exist_ok = false;
  std::string request_id;
};

struct LookupOptions {
  std::optional<Missing> missing;  // without it, each table's default
  DType dtype = DType::kFloat32;   // or a 16-bit float
  std::optional<Tensor> out;       // receives the one output, whose dtype and shape it must have
};

struct UpdateOptions {
  std::optional<double> lr;  // replaces the optimizers' own for this call
  bool in_order = false;     // a repeated key is stepped once for each time, not once with the sum
  std::string request_id;
};

struct ReadOptions {
  std::string slot;  // an optimizer slot instead of the weights
  Missing missing = Missing::kInitial;
};

struct WriteOptions {
  std::string slot;
  std::string request_id;
};

struct ChangeOptions {
  std::string request_id;
};

struct RenameOptions {
  bool replace = false;  // drop a table that has the new name
  std::string request_id;
};

struct RunOptions {
  std::string device;  // for the ops; when empty, the GPU if one of the program's tables is there
  std::string request_id;
};

// Told on the calling thread, after each block, how many bytes have been moved.
using Progress = std::function<void(int64_t done, int64_t total)>;

struct ImportOptions {
  std::string dtype;                   // when empty, the source's; int8 and int4 drop its optimizer
  std::optional<Optimizer> optimizer;  // one of another kind than the file's starts afresh
  bool replace = false;
  std::string device;
  std::string request_id;
  Progress progress;
  // An int32 or int64 key for each row of a matrix that has none, to make a keyed table.
  std::optional<Tensor> keys;
  // For a file of ids and vectors that leaves these open:
  std::string ids;             // "integers" or "strings"
  std::optional<bool> header;  // whether its first line is no row
  LookupDefaults defaults;     // those that it leaves out are the file's
};

struct ReshardOptions {
  std::vector<std::string> tables;  // when empty, all that do not come from --load
  bool replace = false;
  std::string request_id;
  Progress progress;
};

struct RestoreOptions {
  std::vector<std::string> tables;  // when empty, all that the shard has lost
  bool dry_run = false;             // only says what would be rolled back
  Progress progress;
};

// One shard's share of a table, put back as an export has it.
struct Restored {
  std::string name;
  int64_t export_step = 0;  // its rows are as they were after so many updates
  int64_t step = 0;         // and those of the other shards after so many
};

// Borrowed rows of floats. The strides are in bytes.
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

// A table that is made while it is imported. It may have any columns of an export: "rows", "keys",
// the optimizer's slots, "changed" and "candidates".
struct TableBlocks {
  struct Column {
    std::string name;
    DType dtype = DType::kFloat32;
    Shape shape;  // of all blocks together
  };
  // Gives the next entries of "candidates", or as many of each other column, and no columns after
  // the last. The tensors are not read after the next call.
  using Next = std::function<absl::StatusOr<std::vector<NamedTensor>>()>;

  std::string name;
  TableSpec spec;
  int64_t step = 0;
  int64_t clock = 0;
  std::vector<Column> columns;
  std::function<Next()> open;  // called again if the import is retried
};

struct Outputs {
  Tensors tensors;
  std::string device;  // where the call ran
  // Of the tables read: one for each feature; for a program, in the order of first use.
  std::vector<int64_t> versions;
  bool repeated = false;  // as in Change; the tensors come from the tables as they are now
};

struct Change {
  std::string request_id;
  std::string device;
  bool repeated = false;  // its id had been applied before, so this call changed nothing
};

struct Imported {
  struct Table {
    TableInfo info;
    // Of the values as stored against the source's; 0 unless they were converted.
    double max_error = 0;
    double rms_error = 0;
  };

  std::vector<Table> tables;
  std::string request_id;
  bool repeated = false;             // as in Change; the errors are then 0
  std::vector<std::string> skipped;  // a file's tensors that are in no table, such as biases
};

struct OpInfo {
  struct Input {
    std::string name;
    std::vector<DType> dtypes;
    bool optional = false;
  };
  struct Setting {
    std::string name;
    std::string type;                        // bool, int, float, number or str
    std::optional<Attribute> default_value;  // without one it is required, unless `optional`
    std::vector<std::string> choices;
    bool optional = false;
  };

  std::string name;
  std::string summary;
  std::vector<Input> inputs;
  std::vector<Setting> attributes;
  std::vector<std::string> outputs;
  std::string notes;
  bool host_only = false;
};

}  // namespace sparseops::client
