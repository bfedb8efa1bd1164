// The types that describe tables and batches, for the client and the server alike. They are plain
// values. A program that uses the client finds them in sparseops::client too.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sparseops/tensor.h"

namespace sparseops::api {

// An optimizer and its settings, such as {"ftrl", {{"lr", 0.1}, {"l1", 0.01}}}. The settings have
// the same names as in Python.
struct Optimizer {
  std::string name;  // sgd, momentum, adagrad, rowwise_adagrad, adam or ftrl
  Attributes settings;

  bool operator==(const Optimizer&) const = default;
};

// How a row gets its initial value, which depends only on the seed and the row's key.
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

  bool operator==(const Initializer&) const = default;
};

// The settings that a table's lookups and updates use when the call leaves them out.
struct LookupDefaults {
  std::string pooling;  // sum (when empty), mean, sqrtn or max
  // This key is left out of bags and gets no gradient. A lookup without pooling still returns its
  // row, which starts as zeros.
  std::optional<int64_t> padding_key;
  std::string missing;  // initial (when empty), zeros or error

  bool operator==(const LookupDefaults&) const = default;
};

// A table's settings as a user writes them. The server checks them when it creates the table.
struct TableSpec {
  int64_t dim = 0;
  std::optional<int64_t> rows;         // the keys are 0 to rows - 1; without it, any 64-bit key
  std::string dtype = "float32";       // or float16, bfloat16, int8 or int4
  std::optional<Optimizer> optimizer;  // a table without one refuses updates
  Initializer init;

  // These three are only for a table without `rows`.
  std::optional<int64_t> max_rows;  // beyond this, the least recently changed rows are evicted
  std::optional<double> ttl;        // a row is evicted this many seconds after its last change
  int64_t admit_after = 1;          // a key gets a row once updates have named it this often

  LookupDefaults defaults;

  bool operator==(const TableSpec&) const = default;
};

// What one shard reports about its share of a table, so that a client can tell whether the shares
// belong together. TableInfo in service.proto describes the fields.
struct ShareState {
  uint64_t origin = 0;
  uint64_t tag = 0;
  int64_t changes = 0;
  int64_t confirmed = 0;
  bool unaltered = false;
};

struct TableInfo {
  std::string name;
  TableSpec spec;
  std::string device;
  int64_t size = 0;  // the number of rows that it holds
  int64_t bytes = 0;
  int64_t step = 0;  // the number of updates that it has applied
  bool read_only = false;
  int64_t version = 0;  // starts at 1, and rises by one each time that the table is replaced

  // These three count from the moment when this version was put in place.
  int64_t lookups = 0;    // keys that were looked up
  int64_t misses = 0;     // keys that were looked up and had no row
  int64_t evictions = 0;  // rows that max_rows or ttl removed

  // These two are for a table that is split over shards.
  std::string disagreement;  // why its shares do not belong together; only ListTables sets it
  int64_t lag = 0;           // changes that have reached some shards but not yet all

  ShareState share;  // for the client's own use
};

// How the rows of a bag are combined. kNone returns a row for each key instead.
enum class Pooling : uint8_t { kSum, kMean, kSqrtN, kMax, kNone };

// What a key reads as when the table has no row for it.
enum class Missing : uint8_t { kInitial, kZeros, kError };

// The state in which a client of shards expects to find a table. A shard refuses the call if its
// table is in another. Expectation in service.proto describes the fields.
struct Expectation {
  uint64_t tag = 0;  // 0 expects nothing
  int64_t confirmed = 0;
  bool any_name = false;
};

// One input of a model: the table that its keys are looked up in, and how they are pooled.
struct Feature {
  std::string table;
  std::optional<Pooling> pooling;      // without it, the table's default
  std::optional<int64_t> padding_key;  // is left out of bags; without it, the table's default
  bool no_padding = false;             // treats the table's padding key like any other key

  // These two are for clients of shards. Feature in service.proto describes them.
  std::optional<uint64_t> largest_key;
  Expectation expected;
};

// The keys of F features and B samples, in TorchRec's layout: feature by feature, and within a
// feature sample by sample. Without `lengths` or `offsets` there is one feature, and its keys are
// not pooled. A batch borrows its features.
struct Batch {
  std::span<const Feature> features;
  Tensor keys;                    // int32 or int64, as are the lengths and the offsets
  std::optional<Tensor> lengths;  // [F * B]: the number of keys in each bag
  std::optional<Tensor> offsets;  // [F * B + 1]: where each bag starts, and where the last ends
  std::optional<Tensor> weights;  // float32, one for each key

  // [F]: the number of bags of each feature, in the part of a batch that one shard gets.
  // LookupRequest in service.proto describes it.
  std::optional<Tensor> bags;
};

// Whether a lookup has one output for each feature. Otherwise it has a single output, which holds
// the features side by side.
inline bool HasOutputPerFeature(std::span<const Feature> features) {
  return std::ranges::find(features, Pooling::kNone, &Feature::pooling) != features.end();
}
inline bool HasOutputPerFeature(const Batch& batch) {
  return batch.bags || HasOutputPerFeature(batch.features);
}
inline size_t OutputCount(const Batch& batch) {
  return HasOutputPerFeature(batch) ? batch.features.size() : 1;
}

// One array of a table in an import or an export. TableHeader in table.proto lists them.
struct Column {
  std::string name;
  DType dtype = DType::kFloat32;
  Shape shape;  // of all its blocks together

  bool operator==(const Column&) const = default;
};

// A table that has just been imported.
struct ImportedTable {
  TableInfo info;
  // How far the stored values are from the source's. Both are 0 unless they were converted.
  double max_error = 0;
  double rms_error = 0;
};

// An op as the server describes it.
struct OpInfo {
  struct Input {
    std::string name;
    std::vector<DType> dtypes;
    bool optional = false;
  };
  struct Setting {
    std::string name;
    std::string type;                        // bool, int, float, number or str
    std::optional<Attribute> default_value;  // without one it is required, unless it is `optional`
    std::vector<std::string> choices;
    bool optional = false;
  };

  std::string name;
  std::string summary;
  std::vector<Input> inputs;
  std::vector<Setting> attributes;
  std::vector<std::string> outputs;
  std::string notes;
  bool host_only = false;  // it runs on the CPU, whichever device is asked for
};

}  // namespace sparseops::api
