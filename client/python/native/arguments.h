// From a Python call's arguments to the client's.
#pragma once

#include <nanobind/nanobind.h>

#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "sparseops/types.h"

namespace sparseops::python {

namespace nb = nanobind;

inline bool IsListOrTuple(nb::handle value) {
  return PyList_Check(value.ptr()) || PyTuple_Check(value.ptr());
}

// An int64 array of HashKey of each str or bytes in a list or tuple.
nb::object HashStrings(nb::handle strings);

// Lets None through as any argument, which nanobind would refuse without saying which.
template <typename Class, typename Result, typename Self, typename... Parameters>
void Def(nb::class_<Class>& type, const char* name, Result (*method)(Self&, Parameters...)) {
  type.def(name, method, (static_cast<void>(sizeof(Parameters)), nb::arg().none())...);
}

// Reads the arguments of one call, and raises an error that names a bad one. Its tensors are views
// that it keeps alive. What is already in the right form is read here; the rest goes through
// sparseops/_convert.py. Needs the GIL, to be destroyed too.
class Arguments {
 public:
  // Call once, when the module loads.
  static void ImportConverters();

  // Errors start with `call`. A dtype error of an op also names its `device`.
  explicit Arguments(std::string call, std::string device = "")
      : call_(std::move(call)), device_(std::move(device)) {}
  Arguments(const Arguments&) = delete;
  Arguments& operator=(const Arguments&) = delete;
  ~Arguments();

  Tensor Keys(nb::handle value);                              // as Indices, or hashed strings
  Tensor Indices(const char* name, nb::handle value);         // int32 or int64
  Tensor Floats(const char* name, nb::handle value);          // float32
  Tensor Exact(const char* name, nb::handle value);           // of the dtype that it has
  Tensor Out(nb::handle value, DType dtype);                  // never a copy
  client::Matrix Matrix(const char* name, nb::handle value);  // floats, with any strides
  // Without `lengths` and `offsets`, the keys may be bags.
  client::Batch Batch(std::span<const client::Feature> features, nb::handle keys,
                      nb::handle lengths, nb::handle offsets, nb::handle weights);
  // Each as Exact. Those that are None are left out.
  std::vector<NamedTensor> Inputs(const nb::dict& inputs);

  std::string Text(const char* name, nb::handle value) const;
  std::string TextOrEmpty(const char* name, nb::handle value) const;
  std::string DTypeName(const char* name, nb::handle value) const;
  DType LookupDType(nb::handle value) const;
  std::string Path(const char* name, nb::handle value) const;
  int64_t Integer(const char* name, nb::handle value) const;
  int64_t Bits(const char* name, nb::handle value) const;  // of an int64 or a uint64
  int64_t Key(const char* name, nb::handle value) const;   // those, or a string's hash
  double Real(const char* name, nb::handle value) const;
  // The position of `value` among `choices`.
  int Choice(const char* name, nb::handle value,
             std::initializer_list<std::string_view> choices) const;

  client::Missing Missing(nb::handle value) const;
  // Nothing for `...`, which leaves it to the tables.
  std::optional<client::Missing> MissingOrDefault(nb::handle value) const;
  // From the entries pooling, padding_key and missing, each of which may be None or absent.
  client::LookupDefaults Defaults(const nb::dict& settings) const;
  bool InOrder(nb::handle duplicates) const;
  // From a name and a dict, or None.
  std::optional<client::Optimizer> Optimizer(nb::handle value) const;
  // From a dict of create_table's arguments.
  client::TableSpec Spec(const nb::dict& settings) const;
  // One name, or a list.
  std::vector<std::string> TableNames(nb::handle tables) const;
  // Those that are None are left out.
  Attributes Settings(const nb::dict& values) const;
  std::vector<client::Feature> Features(nb::handle tables, nb::handle pooling,
                                        nb::handle padding_key) const;
  // The gradient for each output of a lookup.
  std::vector<nb::object> Grads(nb::handle grad, std::span<const client::Feature> features) const;

  template <typename... Pieces>
  [[noreturn]] void Refuse(const Pieces&... pieces) const {
    RefuseWith(Cat(pieces...));
  }

 private:
  [[noreturn]] void RefuseWith(const std::string& problem) const;
  nb::object Convert(const char* converter, const char* name, nb::handle value) const;
  Tensor Array(const char* converter, const char* name, nb::handle value, DTypeSet as_is);
  std::optional<Tensor> View(nb::handle array, DTypeSet dtypes, int flags = 0);
  // A list or tuple with an entry for each feature, or null if `value` is one entry for all.
  nb::object PerFeature(const char* name, nb::handle value, size_t features) const;

  std::string call_;
  std::string device_;
  nb::object keys_;  // as the caller gave them, or the labels of their bags
  std::vector<Py_buffer> buffers_;
};

}  // namespace sparseops::python
