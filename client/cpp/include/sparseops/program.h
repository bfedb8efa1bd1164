// A program is a list of lookups, ops and updates that the server runs in one call. Build it once
// with a ProgramBuilder, and run it with Client::Run.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "sparseops/types.h"

namespace sparseops::api {
struct ProgramStep;
}

namespace sparseops::client {

class Operand;
struct BuiltProgram;
struct ProgramDraft;

// Stands for a tensor that will exist when the program runs. Using an operator on it adds the
// matching op to its builder, so it is for the builder's thread.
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

// A value or a constant. A number has the dtype of its C++ type, so write 2.0f with float32 values.
class Operand {
 public:
  // NOLINTBEGIN(google-explicit-constructor): it exists to be converted to.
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

// A Batch whose tensors are operands.
struct ProgramBatch {
  std::vector<Feature> features;
  Operand keys;
  std::optional<Operand> lengths;
  std::optional<Operand> offsets;
  std::optional<Operand> weights;
};

// The options of a lookup and of an update, as in LookupOptions and UpdateOptions.
struct LookupStep {
  std::optional<Missing> missing;  // without it, each table's default
  DType dtype = DType::kFloat32;
};

struct UpdateStep {
  std::optional<double> lr;
  bool in_order = false;
};

// A finished program. It is tied to no client or builder, and any number of threads may run it at
// once. Its copies share their contents.
class Program {
 private:
  template <template <typename> class Result>
  friend class Calls;
  friend class ProgramBuilder;

  explicit Program(std::shared_ptr<const BuiltProgram> built) : built_(std::move(built)) {}

  std::shared_ptr<const BuiltProgram> built_;
};

// Builds a program step by step. Op, Lookup and Update each add a step that does what the client's
// call of that name does. Constants are copied. Build reports the first mistake in building, and
// the server checks the rest at each run. It is for one thread.
class ProgramBuilder {
 public:
  ProgramBuilder();

  Value Input(const std::string& name);
  Value Constant(const Tensor& tensor);

  // These return the op's first output, or its first `outputs` outputs.
  Value Op(const std::string& op, const std::vector<NamedOperand>& inputs,
           const Attributes& attributes = {});
  std::vector<Value> Op(const std::string& op, const std::vector<NamedOperand>& inputs,
                        const Attributes& attributes, size_t outputs);

  // Returns a row for each key.
  Value Lookup(const std::string& table, const Operand& keys, const LookupStep& options = {});
  // Returns one output, or one for each feature if any feature's pooling is kNone.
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
  // Gives a step its inputs, and returns new values for its first `outputs` outputs.
  std::vector<Value> Bind(api::ProgramStep& step, const std::vector<NamedOperand>& inputs,
                          size_t outputs);

  std::shared_ptr<ProgramDraft> draft_;
};

}  // namespace sparseops::client
