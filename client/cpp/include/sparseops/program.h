// Programs: lookups, ops and updates that the server runs in one call.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "sparseops/types.h"

namespace sparseops::client {

class Operand;
struct ProgramDraft;

// Stands for a tensor that exists when the program runs. An operator adds the op of its meaning.
class Value {
 public:
  friend Value operator+(const Operand& a, const Operand& b) { return Binary("add", a, b); }
  friend Value operator-(const Operand& a, const Operand& b) { return Binary("sub", a, b); }
  friend Value operator*(const Operand& a, const Operand& b) { return Binary("mul", a, b); }
  friend Value operator/(const Operand& a, const Operand& b) { return Binary("div", a, b); }
  friend Value operator==(const Operand& a, const Operand& b) { return Binary("equal", a, b); }
  friend Value operator!=(const Operand& a, const Operand& b) { return !Binary("equal", a, b); }
  friend Value operator<(const Operand& a, const Operand& b) { return Binary("less", a, b); }
  friend Value operator>(const Operand& a, const Operand& b) { return Binary("greater", a, b); }
  friend Value operator<=(const Operand& a, const Operand& b) {
    return Binary("less_or_equal", a, b);
  }
  friend Value operator>=(const Operand& a, const Operand& b) {
    return Binary("greater_or_equal", a, b);
  }
  friend Value operator&(const Operand& a, const Operand& b) { return Binary("logical_and", a, b); }
  friend Value operator|(const Operand& a, const Operand& b) { return Binary("logical_or", a, b); }
  friend Value operator^(const Operand& a, const Operand& b) { return Binary("logical_xor", a, b); }
  Value operator-() const;
  Value operator!() const;

 private:
  friend class ProgramBuilder;

  Value(std::shared_ptr<ProgramDraft> draft, std::string name)
      : draft_(std::move(draft)), name_(std::move(name)) {}

  static Value Binary(const char* op, const Operand& a, const Operand& b);

  std::shared_ptr<ProgramDraft> draft_;
  std::string name_;
};

template <typename T>
concept TensorNumber = std::is_arithmetic_v<T> && kDTypeOf<T>
!= DType{};

// A value or a constant. A number has the dtype of its C++ type, so float32 values go with 2.0f.
class Operand {
 public:
  // NOLINTBEGIN(google-explicit-constructor): converting is what it is for.
  Operand(Value value) : value_(std::move(value)) {}
  Operand(Tensor constant) : constant_(std::move(constant)) {}
  template <TensorNumber Number>
  Operand(Number number) : constant_(Tensor::Of(std::vector{number}, {})) {}
  // NOLINTEND(google-explicit-constructor)

 private:
  friend class ProgramBuilder;
  friend class Value;

  std::optional<Value> value_;
  Tensor constant_;
};

struct NamedOperand {
  std::string name;
  Operand operand;
};

// As Batch.
struct ProgramBatch {
  std::vector<Feature> features;
  Operand keys;
  std::optional<Operand> lengths;
  std::optional<Operand> offsets;
  std::optional<Operand> weights;
};

struct LookupStep {
  std::optional<Missing> missing;  // without it, each table's default
  DType dtype = DType::kFloat32;
};

struct UpdateStep {
  std::optional<double> lr;
  bool in_order = false;
};

// For Client::Run. It is tied to no client, and any number of threads may run it at once.
class Program {
 private:
  friend class Planner;
  friend class ProgramBuilder;

  Program() = default;

  std::string encoded_;  // the request's steps and outputs
  std::vector<std::string> inputs_;
  std::vector<NamedTensor> constants_;
  size_t outputs_ = 0;
  bool uses_tables_ = false;
  bool updates_ = false;
};

// Each call adds a step, and means what the client's call of that name does. Constants are copied.
// Mistakes in building are reported by Build; the server checks the rest at each run. For one
// thread.
class ProgramBuilder {
 public:
  ProgramBuilder();

  Value Input(const std::string& name);
  Value Constant(const Tensor& tensor);

  // The op's first output, or its first `outputs`.
  Value Op(const std::string& op, const std::vector<NamedOperand>& inputs,
           const Attributes& attributes = {});
  std::vector<Value> Op(const std::string& op, const std::vector<NamedOperand>& inputs,
                        const Attributes& attributes, size_t outputs);

  // A row for each key.
  Value Lookup(const std::string& table, const Operand& keys, const LookupStep& options = {});
  // One output; or, if any pooling is kNone, one for each feature.
  std::vector<Value> Lookup(const ProgramBatch& batch, const LookupStep& options = {});

  // Updates run after all other steps, so a table cannot be looked up after its update.
  void Update(const ProgramBatch& batch, const std::vector<Operand>& grads,
              const UpdateStep& options = {});

  absl::StatusOr<Program> Build(const std::vector<Operand>& outputs);

 private:
  friend class Value;

  explicit ProgramBuilder(std::shared_ptr<ProgramDraft> draft) : draft_(std::move(draft)) {}

  Value NewValue();
  std::string NameOf(const Operand& operand);

  std::shared_ptr<ProgramDraft> draft_;
};

}  // namespace sparseops::client
