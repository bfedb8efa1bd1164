// OpDef declares an op, and OpCall is one validated call of it.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/backend/device.h"
#include "kernels/ops/attributes.h"

namespace sparseops {

class OpCall;

// Declares one tensor input of an op.
struct InputSpec {
  std::string_view name;
  DTypeSet dtypes;
  std::string_view same_dtype_as;  // an earlier input whose dtype this one must have
  bool optional = false;
};

// One entry of the op registry. Error messages, the op listing, Python's `client.ops` and
// docs/ops.md are all derived from it.
struct OpDef {
  std::string_view name;
  std::string_view summary;  // one line
  std::vector<InputSpec> inputs;
  std::vector<AttributeSpec> attributes;
  std::vector<std::string_view> outputs;
  // Checks the shapes, then the values, and then starts the kernels. Each output may be on the host
  // or on the device.
  std::function<absl::StatusOr<Tensors>(OpCall&)> run;
  std::string_view notes;  // for the reference: details, and deliberate differences from upstream
  bool host_only = false;  // does its work on the CPU whichever device is asked for
  // When the inputs' dtypes are refused, this may return advice to add to the error message.
  std::string_view (*dtype_advice)(std::span<const DType>) = nullptr;
};

// Limits the total size of one call's results. It is used by that call's thread alone.
class OutputBudget {
 public:
  // `flag` is the setting that an error tells the user to raise. It must outlive the budget.
  OutputBudget(int64_t limit, std::string_view flag) : limit_(limit), flag_(flag) {}

  // Counts a result against the limit, or returns RESOURCE_EXHAUSTED.
  absl::Status Reserve(DType dtype, const Shape& shape);

 private:
  int64_t limit_;
  std::string_view flag_;
  int64_t used_ = 0;
};

// One call of an op, whose inputs and attributes have been checked against its OpDef. It shares the
// input tensors with its caller, and is used by one thread.
class OpCall {
 public:
  // Checks the names and dtypes of the inputs, and the attributes. `device` is only for error
  // messages.
  static absl::StatusOr<OpCall> Bind(const OpDef& op, std::span<const NamedTensor> inputs,
                                     Attributes attributes, std::string_view device);

  // Runs the op. Outputs on a GPU are valid as long as `stream` is.
  absl::StatusOr<Tensors> Run(Stream& stream, OutputBudget& budget);

  // The remaining methods are for `OpDef::run`. They accept only names that the op declares.

  const BoundAttributes& attributes() const { return attributes_; }
  Stream& stream() const { return *stream_; }

  bool Has(std::string_view input) const { return Find(input).has_value(); }
  // Use this only for the dtype and the shape, since the data may be on the host or on the device.
  const Tensor& Input(std::string_view name) const { return *Find(name); }
  // These return an input where its values are needed, and copy it there if necessary.
  absl::StatusOr<Tensor> OnDevice(std::string_view name) const;
  absl::StatusOr<Tensor> OnHost(std::string_view name) const;
  // Returns an int32 or int64 input on the host, as int64.
  absl::StatusOr<Tensor> Indices(std::string_view name) const;

  // Call one of these for each output, before doing work in proportion to its size. ReserveOutput
  // counts it against the budget, and NewOutput also allocates it on the device.
  absl::Status ReserveOutput(DType dtype, const Shape& shape) const;
  absl::StatusOr<Tensor> NewOutput(DType dtype, const Shape& shape) const;

 private:
  using Inputs = std::vector<std::optional<Tensor>>;

  OpCall(const OpDef& op, Inputs inputs, BoundAttributes attributes)
      : op_(&op), inputs_(std::move(inputs)), attributes_(std::move(attributes)) {}

  const std::optional<Tensor>& Find(std::string_view name) const;
  absl::Status CheckDTypes(std::string_view device) const;

  const OpDef* op_;
  Inputs inputs_;  // in the order of the entry
  BoundAttributes attributes_;
  Stream* stream_ = nullptr;
  OutputBudget* budget_ = nullptr;
};

}  // namespace sparseops
