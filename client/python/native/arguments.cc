#include "client/python/native/arguments.h"

#include <nanobind/stl/string.h>

#include "absl/strings/str_join.h"
#include "client/python/native/results.h"

namespace sparseops::python {
namespace {

nb::handle converters;

bool IsNumpyArray(nb::handle value) {
  return std::string_view(Py_TYPE(value.ptr())->tp_name) == "numpy.ndarray";
}

// The formats are those of Python's struct module. Buffers have none for bfloat16, so _convert.py
// passes it as uint16, which is no dtype of ours.
std::optional<DType> DTypeOf(const Py_buffer& buffer) {
  std::string_view format = buffer.format;
  if (format.starts_with('<') || format.starts_with('=')) format.remove_prefix(1);
  if (format.size() != 1) return std::nullopt;
  switch (format[0]) {
    case '?':
      return DType::kBool;
    case 'B':
      return DType::kUInt8;
    case 'i':
    case 'l':
    case 'q':
      return buffer.itemsize == 4 ? DType::kInt32 : DType::kInt64;
    case 'e':
      return DType::kFloat16;
    case 'H':
      return DType::kBFloat16;
    case 'f':
      return DType::kFloat32;
    case 'd':
      return DType::kFloat64;
    default:
      return std::nullopt;
  }
}

std::string Describe(nb::handle value) {
  if (nb::isinstance<nb::str>(value)) return Quoted(nb::str(value).c_str());
  return value.is_none() ? "None" : Cat("of type ", Py_TYPE(value.ptr())->tp_name);
}

}  // namespace

void Arguments::ImportConverters() {
  converters = nb::module_::import_("sparseops._convert").release();
}

Arguments::~Arguments() {
  for (Py_buffer& buffer : buffers_) PyBuffer_Release(&buffer);
}

void Arguments::RefuseWith(const std::string& problem) const {
  Raise(Invalid(call_, ": ", problem));
}

nb::object Arguments::Convert(const char* converter, const char* name, nb::handle value) const {
  try {
    return converters.attr(converter)(value);
  } catch (const nb::python_error& error) {
    const bool refused = error.matches(converters.attr("RefusedError"));
    if (!refused && !error.matches(converters.attr("UNREADABLE"))) throw;
    Refuse(name, refused ? " " : " cannot be read: ", nb::str(error.value()).c_str(),
           device_.empty() ? "" : Cat(" (device ", device_, ")"));
  }
}

std::optional<Tensor> Arguments::View(nb::handle array, DTypeSet dtypes, int flags) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(array.ptr(), &buffer, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | flags) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  buffers_.push_back(buffer);
  const std::optional<DType> dtype = DTypeOf(buffer);
  if (!dtype || !dtypes.contains(*dtype)) return std::nullopt;
  if (buffer.len > 0 && reinterpret_cast<uintptr_t>(buffer.buf) % buffer.itemsize != 0) {
    return std::nullopt;
  }
  return Tensor::View(*dtype, Shape(buffer.shape, buffer.shape + buffer.ndim), buffer.buf);
}

Tensor Arguments::Array(const char* converter, const char* name, nb::handle value, DTypeSet as_is) {
  std::optional<Tensor> tensor = IsNumpyArray(value) ? View(value, as_is) : std::nullopt;
  if (!tensor) tensor = View(Convert(converter, name, value), kAllTypes);
  if (!tensor) Refuse(name, " cannot be read as an array");
  return *std::move(tensor);
}

Tensor Arguments::Indices(const char* name, nb::handle value) {
  return Array("indices", name, value, kIndexTypes);
}

Tensor Arguments::Floats(const char* name, nb::handle value) {
  return Array("floats", name, value, {DType::kFloat32});
}

Tensor Arguments::Exact(const char* name, nb::handle value) {
  constexpr DTypeSet kNumpyTypes =
      kIntegerTypes | DTypeSet{DType::kBool, DType::kFloat16, DType::kFloat32, DType::kFloat64};
  return Array("exact", name, value, kNumpyTypes);
}

Tensor Arguments::Out(nb::handle value) {
  const nb::object array = IsNumpyArray(value) ? nb::borrow(value) : Convert("out", "out", value);
  std::optional<Tensor> tensor = View(array, {DType::kFloat32}, PyBUF_WRITABLE);
  if (!tensor) Refuse("out must be a writable, contiguous float32 array");
  return *std::move(tensor);
}

std::string Arguments::Text(const char* name, nb::handle value) const {
  if (!nb::isinstance<nb::str>(value)) Refuse(name, " is ", Describe(value), ", but must be a str");
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(value.ptr(), &size);
  if (text != nullptr) return {text, static_cast<size_t>(size)};
  PyErr_Clear();
  Refuse(name, " is not valid Unicode");
}

std::string Arguments::TextOrEmpty(const char* name, nb::handle value) const {
  return value.is_none() ? "" : Text(name, value);
}

std::string Arguments::DTypeName(const char* name, nb::handle value) const {
  return Text(name, Convert("dtype_name", name, value));
}

int64_t Arguments::Integer(const char* name, nb::handle value) const {
  return nb::cast<int64_t>(Convert("integer", name, value));
}

int64_t Arguments::Key(const char* name, nb::handle value) const {
  return nb::cast<int64_t>(Convert("key", name, value));
}

double Arguments::Real(const char* name, nb::handle value) const {
  if (PyFloat_Check(value.ptr())) return nb::cast<double>(value);
  return nb::cast<double>(Convert("real", name, value));
}

int Arguments::Choice(const char* name, nb::handle value,
                      std::initializer_list<std::string_view> choices) const {
  if (nb::isinstance<nb::str>(value)) {
    const auto* const found = std::ranges::find(choices, Text(name, value));
    if (found != choices.end()) return static_cast<int>(found - choices.begin());
  }
  Refuse(name, " is ", Describe(value), ", but must be one of ",
         absl::StrJoin(std::vector<std::string>(choices.begin(), choices.end()), ", "));
}

client::Missing Arguments::Missing(nb::handle value) const {
  return static_cast<client::Missing>(Choice("missing", value, {"initial", "zeros", "error"}));
}

Attributes Arguments::Settings(const nb::dict& values) const {
  Attributes settings;
  for (const auto& [key, given] : values) {
    if (given.is_none()) continue;
    const std::string name = Text("a setting's name", key);
    const nb::object value = Convert("setting", name.c_str(), given);
    Attribute& setting = settings[name];
    if (nb::isinstance<nb::bool_>(value)) {
      setting = nb::cast<bool>(value);
    } else if (nb::isinstance<nb::int_>(value)) {
      setting = nb::cast<int64_t>(value);
    } else if (nb::isinstance<nb::float_>(value)) {
      setting = nb::cast<double>(value);
    } else {
      setting = Text(name.c_str(), value);
    }
  }
  return settings;
}

nb::object Arguments::PerFeature(const char* name, nb::handle value, size_t features) const {
  if (value.is_none() || nb::isinstance<nb::str>(value)) return {};
  const nb::object entries =
      IsListOrTuple(value) ? nb::borrow(value) : Convert("unpacked", name, value);
  if (!IsListOrTuple(entries)) return {};
  if (nb::len(entries) == features) return entries;
  Refuse(name, " has ", nb::len(entries), " entries, but there are ", features, " tables");
}

std::vector<client::Feature> Arguments::Features(nb::handle tables, nb::handle pooling,
                                                 nb::handle padding_key) const {
  std::vector<client::Feature> features;
  const nb::object names =
      IsListOrTuple(tables) ? nb::borrow(tables) : Convert("unpacked", "tables", tables);
  if (IsListOrTuple(names)) {
    features.reserve(nb::len(names));
    for (nb::handle name : names) features.push_back({Text("a table's name", name)});
  } else {
    features.push_back({Text("a table's name", names)});
  }

  const auto fill = [&](const char* name, nb::handle value, auto member, auto read) {
    if (const nb::object entries = PerFeature(name, value, features.size())) {
      for (size_t i = 0; i < features.size(); ++i) features[i].*member = read(entries[i]);
    } else {
      const auto entry = read(value);
      for (client::Feature& feature : features) feature.*member = entry;
    }
  };
  fill("pooling", pooling, &client::Feature::pooling, [&](nb::handle value) {
    return static_cast<client::Pooling>(
        Choice("pooling", value, {"sum", "mean", "sqrtn", "max", "none"}));
  });
  fill("padding_key", padding_key, &client::Feature::padding_key,
       [&](nb::handle value) -> std::optional<int64_t> {
         if (value.is_none()) return std::nullopt;
         return Key("padding_key", value);
       });
  return features;
}

}  // namespace sparseops::python
