#include "client/python/native/results.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "kernels/base/text.h"
#include "sparseops/client.h"

namespace sparseops::python {
namespace {

// Escapes invalid UTF-8, since an error's text may have been cut in the middle of a character.
nb::object Text(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

nb::dlpack::dtype NumpyType(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  Code code = Code::Float;
  if (dtype == DType::kBool) code = Code::Bool;
  if (kIndexTypes.contains(dtype)) code = Code::Int;
  if (dtype == DType::kUInt8 || dtype == DType::kBFloat16) code = Code::UInt;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * SizeOf(dtype)), 1};
}

}  // namespace

void Raise(const absl::Status& status) {
  const nb::object type = nb::module_::import_("sparseops._error").attr("Error");
  const std::string id = client::RequestIdOf(status);
  const nb::object error =
      type(absl::StatusCodeToString(status.code()), Text(Printable(Cat(status.message()))),
           id.empty() ? nb::none() : Text(id), client::AppliedShardsOf(status));
  PyErr_SetObject(type.ptr(), error.ptr());
  throw nb::python_error();
}

nb::object ToPython(const Tensor& tensor) {
  const nb::capsule owner(new Tensor(tensor),
                          [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  size_t shape[kMaxRank];
  std::ranges::copy(tensor.shape(), shape);
  nb::object array = nb::ndarray<nb::numpy>(tensor.data(), tensor.rank(), shape, owner, nullptr,
                                            NumpyType(tensor.dtype()))
                         .cast();
  if (tensor.dtype() != DType::kBFloat16) return array;
  return array.attr("view")(nb::module_::import_("ml_dtypes").attr("bfloat16"));
}

nb::list ToPython(const Tensors& tensors) {
  nb::list arrays;
  for (const Tensor& tensor : tensors) arrays.append(ToPython(tensor));
  return arrays;
}

nb::tuple ReplyInfo(const client::Outputs& outputs) {
  return nb::make_tuple(outputs.device, outputs.versions, outputs.repeated);
}

nb::tuple ReplyInfo(const client::Change& change) {
  return nb::make_tuple(change.device, nb::list(), change.repeated);
}

nb::object ArraysAndInfo(const client::Outputs& outputs) {
  return nb::make_tuple(ToPython(outputs.tensors), ReplyInfo(outputs));
}

nb::dict ToPython(const client::TableInfo& info) {
  const client::TableSpec& spec = info.spec;
  nb::dict fields;
  fields["name"] = info.name;
  fields["dim"] = spec.dim;
  fields["rows"] = spec.rows;
  fields["dtype"] = spec.dtype;
  fields["optimizer"] = nb::none();
  if (spec.optimizer) {
    fields["optimizer"] = nb::make_tuple(spec.optimizer->name, spec.optimizer->settings);
  }
  fields["init"] = nb::make_tuple(static_cast<int>(spec.init.kind), spec.init.low, spec.init.high,
                                  spec.init.stddev, spec.init.seed);
  fields["max_rows"] = spec.max_rows;
  fields["ttl"] = spec.ttl;
  fields["admit_after"] = spec.admit_after;
  const auto or_none = [](const std::string& name) {
    return name.empty() ? nb::none() : Text(name);
  };
  fields["pooling"] = or_none(spec.defaults.pooling);
  fields["padding_key"] = spec.defaults.padding_key;
  fields["missing"] = or_none(spec.defaults.missing);
  fields["device"] = info.device;
  fields["size"] = info.size;
  fields["bytes"] = info.bytes;
  fields["step"] = info.step;
  fields["read_only"] = info.read_only;
  fields["version"] = info.version;
  fields["lookups"] = info.lookups;
  fields["misses"] = info.misses;
  fields["evictions"] = info.evictions;
  return fields;
}

nb::dict ToPython(const client::OpInfo& op) {
  nb::list inputs;
  for (const client::OpInfo::Input& input : op.inputs) {
    nb::list dtypes;
    for (DType dtype : input.dtypes) dtypes.append(ToString(dtype));
    nb::dict fields;
    fields["name"] = input.name;
    fields["dtypes"] = dtypes;
    fields["optional"] = input.optional;
    inputs.append(fields);
  }
  nb::list attributes;
  for (const client::OpInfo::Setting& setting : op.attributes) {
    nb::dict fields;
    fields["name"] = setting.name;
    fields["type"] = setting.type;
    fields["default_value"] = setting.default_value;
    fields["choices"] = setting.choices;
    fields["optional"] = setting.optional;
    attributes.append(fields);
  }
  nb::dict fields;
  fields["name"] = op.name;
  fields["summary"] = op.summary;
  fields["inputs"] = inputs;
  fields["attributes"] = attributes;
  fields["outputs"] = op.outputs;
  fields["notes"] = op.notes;
  fields["host_only"] = op.host_only;
  return fields;
}

}  // namespace sparseops::python
