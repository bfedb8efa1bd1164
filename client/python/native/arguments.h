// From a Python call's arguments to the client's.
#pragma once

#include <nanobind/nanobind.h>

#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "client/cpp/types.h"

namespace sparseops::python {

namespace nb = nanobind;

inline bool IsListOrTuple(nb::handle value) {
  return PyList_Check(value.ptr()) || PyTuple_Check(value.ptr());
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

  Tensor Indices(const char* name, nb::handle value);  // int32 or int64
  Tensor Floats(const char* name, nb::handle value);   // float32
  Tensor Exact(const char* name, nb::handle value);    // of the dtype that it has
  Tensor Out(nb::handle value);                        // never a copy

  std::string Text(const char* name, nb::handle value) const;
  std::string TextOrEmpty(const char* name, nb::handle value) const;
  std::string DTypeName(const char* name, nb::handle value) const;
  int64_t Integer(const char* name, nb::handle value) const;
  int64_t Key(const char* name, nb::handle value) const;  // the bits of an int64 or a uint64
  double Real(const char* name, nb::handle value) const;
  // The position of `value` among `choices`.
  int Choice(const char* name, nb::handle value,
             std::initializer_list<std::string_view> choices) const;

  client::Missing Missing(nb::handle value) const;
  // Those that are None are left out.
  Attributes Settings(const nb::dict& values) const;
  std::vector<client::Feature> Features(nb::handle tables, nb::handle pooling,
                                        nb::handle padding_key) const;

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
  std::vector<Py_buffer> buffers_;
};

}  // namespace sparseops::python
