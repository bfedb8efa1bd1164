// The arguments and results of the client's calls.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/core/attribute.h"
#include "kernels/core/tensor.h"

namespace sparseops::client {

// For one call. Without a value a call may wait for ever.
using Timeout = std::optional<std::chrono::duration<double>>;

struct ClientOptions {
  Timeout timeout = std::chrono::seconds(60);
  // Asked on the calling thread, 20 times a second while a call waits. True cancels the call.
  std::function<bool()> interrupted;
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

struct TableSpec {
  int64_t dim = 0;
  std::optional<int64_t> rows;  // keys are 0..rows-1; without it, any 64-bit key
  std::string dtype = "float32";
  std::optional<Optimizer> optimizer;  // without one, Update is refused
  Initializer init;
};

struct TableInfo {
  std::string name;
  TableSpec spec;
  std::string device;
  int64_t size = 0;  // rows held
  int64_t bytes = 0;
  int64_t step = 0;  // updates applied
  bool read_only = false;
};

// The values of these two are those on the wire.
enum class Pooling : uint8_t { kSum, kMean, kSqrtN, kMax, kNone };
// What a key without a row reads as.
enum class Missing : uint8_t { kInitial, kZeros, kError };

struct Feature {
  std::string table;
  Pooling pooling = Pooling::kSum;
  std::optional<int64_t> padding_key;  // counts as absent
};

inline bool HasOutputPerFeature(std::span<const Feature> features) {
  return std::ranges::find(features, Pooling::kNone, &Feature::pooling) != features.end();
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
  Missing missing = Missing::kInitial;
  std::optional<Tensor> out;  // receives the one output, whose dtype and shape it must have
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

struct Outputs {
  Tensors tensors;
  std::string device;  // where the call ran
};

struct Change {
  std::string request_id;
  std::string device;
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
