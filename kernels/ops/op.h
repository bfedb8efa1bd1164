// What an op is, and how one is called.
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

struct InputSpec {
  std::string_view name;
  DTypeSet dtypes;
  std::string_view same_dtype_as;  // an earlier input; nothing is promoted
  bool optional = false;
};

// One registry entry. Errors, the op listing, Python's `c.ops` and the op reference derive from it.
struct OpDef {
  std::string_view name;
  std::string_view summary;  // one line
  std::vector<InputSpec> inputs;
  std::vector<AttributeSpec> attributes;
  std::vector<std::string_view> outputs;
  // Checks shapes, then values, then starts kernels. An output may be on the host or the device.
  std::function<absl::StatusOr<Tensors>(OpCall&)> run;
  std::string_view notes;  // for the reference: details, and deliberate differences from upstream
  bool host_only = false;  // does its work on the CPU whichever device is asked for
  // What to do instead, given the dtypes of the inputs, when they are refused.
  std::string_view (*dtype_advice)(std::span<const DType>) = nullptr;
};

// Bounds the bytes that a call's results may take.
class OutputBudget {
 public:
  // `flag` is what an error tells the user to raise.
  OutputBudget(int64_t limit, std::string_view flag) : limit_(limit), flag_(flag) {}

  absl::Status Admit(DType dtype, const Shape& shape);

 private:
  int64_t limit_;
  std::string_view flag_;
  int64_t used_ = 0;
};

// An op with inputs and attributes that match its entry. Only declared names may be read.
class OpCall {
 public:
  // `device` is the one asked for, which dtype errors name.
  static absl::StatusOr<OpCall> Bind(const OpDef& op, std::span<const NamedTensor> inputs,
                                     Attributes attributes, std::string_view device);

  absl::StatusOr<Tensors> Run(Stream& stream, OutputBudget& budget);

  // The rest is for `OpDef::run`.

  const BoundAttributes& attributes() const { return attributes_; }
  Stream& stream() const { return *stream_; }

  bool Has(std::string_view input) const { return Find(input).has_value(); }
  // For its dtype and shape: the data may be on the host or the device.
  const Tensor& Input(std::string_view name) const { return *Find(name); }
  absl::StatusOr<Tensor> OnDevice(std::string_view name) const;
  absl::StatusOr<Tensor> OnHost(std::string_view name) const;
  // An index input on the host, as int64.
  absl::StatusOr<Tensor> Indices(std::string_view name) const;

  // Call one of these for each output, before doing work in proportion to its size.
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
