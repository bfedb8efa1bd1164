// Converts the arguments of a Python call to those of the C++ client.
#pragma once

#include <nanobind/nanobind.h>

#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "kernels/core/tensor.h"
#include "sparseops/types.h"

namespace sparseops::python {

namespace nb = nanobind;

inline bool IsListOrTuple(nb::handle value) {
  return PyList_Check(value.ptr()) || PyTuple_Check(value.ptr());
}

// Returns an int64 array with the HashKey of each str or bytes in a list or tuple.
nb::object HashStrings(nb::handle strings);

// Defines a method that accepts None for every argument. Otherwise nanobind would refuse a None
// itself, without saying which argument it was.
template <typename Class, typename Result, typename Self, typename... Parameters>
void Def(nb::class_<Class>& type, const char* name, Result (*method)(Self&, Parameters...)) {
  type.def(name, method, (static_cast<void>(sizeof(Parameters)), nb::arg().none())...);
}

// Reads the arguments of one call, and raises an error that names a bad one. A value that already
// has the right form is read directly, and any other goes through sparseops/_convert.
//
// The tensors that it returns are views, which stay valid for as long as it lives. Every method
// needs the GIL, and so does the destructor.
class Arguments {
 public:
  // Call this once, when the module is imported.
  static void ImportConverters();

  // Errors start with `call`. A dtype error of an op also names its `device`.
  explicit Arguments(std::string call, std::string device = "")
      : call_(std::move(call)), device_(std::move(device)) {}
  Arguments(const Arguments&) = delete;
  Arguments& operator=(const Arguments&) = delete;
  ~Arguments();

  Tensor Keys(nb::handle value);                       // like Indices, but it also hashes strings
  Tensor Indices(const char* name, nb::handle value);  // int32 or int64
  Tensor Floats(const char* name, nb::handle value);   // float32
  Tensor Exact(const char* name, nb::handle value);    // keeps the dtype that it has
  Tensor Out(nb::handle value, DType dtype);           // writable, and never a copy
  client::Matrix Matrix(const char* name, nb::handle value);  // floats, with any strides
  // Without `lengths` and `offsets`, `keys` may be a nested list or a matrix of bags.
  client::Batch Batch(std::span<const client::Feature> features, nb::handle keys,
                      nb::handle lengths, nb::handle offsets, nb::handle weights);
  // Reads each value as Exact does, and leaves out those that are None.
  std::vector<NamedTensor> Inputs(const nb::dict& inputs);

  std::string Text(const char* name, nb::handle value) const;
  std::string TextOrEmpty(const char* name, nb::handle value) const;
  std::string DTypeName(const char* name, nb::handle value) const;
  DType LookupDType(nb::handle value) const;
  std::string Path(const char* name, nb::handle value) const;
  int64_t Integer(const char* name, nb::handle value) const;
  int64_t Bits(const char* name, nb::handle value) const;  // an int64 or a uint64
  int64_t Key(const char* name, nb::handle value) const;   // the same, or a string's hash
  double Real(const char* name, nb::handle value) const;
  // Returns the position of `value` among `choices`.
  int Choice(const char* name, nb::handle value,
             std::initializer_list<std::string_view> choices) const;

  client::Missing Missing(nb::handle value) const;
  // Returns nothing for `...`, which stands for the tables' defaults.
  std::optional<client::Missing> MissingOrDefault(nb::handle value) const;
  // Reads the entries pooling, padding_key and missing, each of which may be None or absent.
  client::LookupDefaults Defaults(const nb::dict& settings) const;
  bool InOrder(nb::handle duplicates) const;
  // Reads a pair of a name and a dict of settings, or None.
  std::optional<client::Optimizer> Optimizer(nb::handle value) const;
  // Reads a dict of create_table's arguments.
  client::TableSpec Spec(const nb::dict& settings) const;
  // Reads one name or a list of them.
  std::vector<std::string> TableNames(nb::handle tables) const;
  // Leaves out the values that are None.
  Attributes Settings(const nb::dict& values) const;
  std::vector<client::Feature> Features(nb::handle tables, nb::handle pooling,
                                        nb::handle padding_key) const;
  // Returns the gradient for each output of a lookup of these features.
  std::vector<nb::object> Grads(nb::handle grad, std::span<const client::Feature> features) const;

  template <typename... Pieces>
  [[noreturn]] void Refuse(const Pieces&... pieces) const {
    RefuseWith(Cat(pieces...));
  }

 private:
  [[noreturn]] void RefuseWith(const std::string& problem) const;
  // Calls the function of that name in _convert.
  nb::object Convert(const char* converter, const char* name, nb::handle value) const;
  // Converts `value`, unless it is a NumPy array with one of the dtypes `as_is`.
  Tensor Array(const char* converter, const char* name, nb::handle value, DTypeSet as_is);
  std::optional<Tensor> View(nb::handle array, DTypeSet dtypes, int flags = 0);
  // Returns a list or tuple with an entry for each feature, or null if `value` applies to them all.
  nb::object PerFeature(const char* name, nb::handle value, size_t features) const;

  std::string call_;
  std::string device_;
  // The keys as the caller gave them, or the labels of their bags. A pandas argument must be in the
  // same order.
  nb::object keys_;
  std::vector<Py_buffer> buffers_;
};

}  // namespace sparseops::python
