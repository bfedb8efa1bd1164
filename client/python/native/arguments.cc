#include "client/python/native/arguments.h"

#include <nanobind/stl/string.h>

#include "absl/strings/str_join.h"
#include "client/python/native/results.h"
#include "kernels/base/buffer.h"
#include "sparseops/client.h"

namespace sparseops::python {
namespace {

nb::handle converters;  // the module sparseops._convert

bool IsNumpyArray(nb::handle value) {
  return std::string_view(Py_TYPE(value.ptr())->tp_name) == "numpy.ndarray";
}

bool IsFromPandas(nb::handle value) { return !IsNumpyArray(value) && nb::hasattr(value, "iloc"); }

// The formats are those of Python's struct module. It has none for bfloat16, so _convert passes
// that as uint16, which we have no other use for.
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

nb::object HashStrings(nb::handle strings) {
  if (!IsListOrTuple(strings)) throw nb::type_error("strings must be a list or tuple");
  const std::span<PyObject* const> entries(PySequence_Fast_ITEMS(strings.ptr()), nb::len(strings));
  Buffer<int64_t> keys(entries.size());
  for (size_t i = 0; i < entries.size(); ++i) {
    Py_ssize_t size = 0;
    const char* text = nullptr;
    if (PyBytes_Check(entries[i])) {
      text = PyBytes_AS_STRING(entries[i]);
      size = PyBytes_GET_SIZE(entries[i]);
    } else if (PyUnicode_Check(entries[i])) {
      text = PyUnicode_AsUTF8AndSize(entries[i], &size);
      if (text == nullptr) throw nb::python_error();
    } else {
      throw nb::type_error(Cat("entry ", i, " is ", Describe(entries[i]),
                               ", but string keys must all be str or bytes")
                               .c_str());
    }
    keys[i] = client::HashKey({text, static_cast<size_t>(size)});
  }
  return ToPython(Tensor::Of(std::move(keys)));
}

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

Tensor Arguments::Keys(nb::handle value) {
  keys_ = nb::borrow(value);
  return Array("keys", "keys", value, kIndexTypes);
}

Tensor Arguments::Indices(const char* name, nb::handle value) {
  return Array("indices", name, value, kIndexTypes);
}

Tensor Arguments::Floats(const char* name, nb::handle value) {
  if (keys_ && IsFromPandas(value)) Convert("check_order", name, nb::make_tuple(value, keys_));
  return Array("floats", name, value, {DType::kFloat32});
}

Tensor Arguments::Exact(const char* name, nb::handle value) {
  constexpr DTypeSet kNumpyTypes =
      kIntegerTypes | DTypeSet{DType::kBool, DType::kFloat16, DType::kFloat32, DType::kFloat64};
  return Array("exact", name, value, kNumpyTypes);
}

Tensor Arguments::Out(nb::handle value, DType dtype) {
  const bool as_is = IsNumpyArray(value) && dtype != DType::kBFloat16;
  const nb::object array = as_is ? nb::borrow(value) : Convert("out", "out", value);
  std::optional<Tensor> tensor = View(array, {dtype}, PyBUF_WRITABLE);
  if (!tensor) Refuse("out must be a writable, contiguous ", dtype, " array, as dtype is ", dtype);
  return *std::move(tensor);
}

client::Matrix Arguments::Matrix(const char* name, nb::handle value) {
  const nb::object rows = Convert("matrix", name, value);
  Py_buffer buffer;
  if (PyObject_GetBuffer(rows.ptr(), &buffer, PyBUF_RECORDS_RO) != 0) {
    throw nb::python_error();
  }
  buffers_.push_back(buffer);
  const std::optional<DType> dtype = DTypeOf(buffer);
  if (!dtype || buffer.ndim != 2) Refuse(name, " cannot be read as a matrix");
  return {.dtype = *dtype,
          .data = buffer.buf,
          .rows = buffer.shape[0],
          .dim = buffer.shape[1],
          .row_stride = buffer.strides[0],
          .column_stride = buffer.strides[1]};
}

client::Batch Arguments::Batch(std::span<const client::Feature> features, nb::handle keys,
                               nb::handle lengths, nb::handle offsets, nb::handle weights) {
  client::Batch batch{features};
  if (!lengths.is_none() || !offsets.is_none()) {
    batch.keys = Keys(keys);
    if (!lengths.is_none()) batch.lengths = Indices("lengths", lengths);
    if (!offsets.is_none()) batch.offsets = Indices("offsets", offsets);
  } else if (std::optional<Tensor> flat =
                 IsNumpyArray(keys) ? View(keys, kIndexTypes) : std::nullopt;
             flat && flat->rank() == 1) {
    keys_ = nb::borrow(keys);
    batch.keys = *std::move(flat);
  } else {
    const nb::object bags = Convert("key_bags", "keys", nb::make_tuple(keys, features.size()));
    batch.keys = Keys(bags[0]);
    keys_ = bags[2];
    if (const nb::object sizes = bags[1]; !sizes.is_none()) {
      batch.lengths = Indices("lengths", sizes);
      if (weights.is_none()) return batch;
      const nb::tuple given = nb::make_tuple(weights, sizes, keys_);
      batch.weights = Floats("weights", Convert("weight_bags", "weights", given));
      return batch;
    }
  }
  if (!weights.is_none()) batch.weights = Floats("weights", weights);
  return batch;
}

std::vector<NamedTensor> Arguments::Inputs(const nb::dict& inputs) {
  std::vector<NamedTensor> named;
  for (const auto& [key, value] : inputs) {
    const std::string name = Text("an input's name", key);
    if (!value.is_none()) named.push_back({name, Exact(name.c_str(), value)});
  }
  return named;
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

DType Arguments::LookupDType(nb::handle value) const {
  const std::string name =
      nb::isinstance<nb::str>(value) ? Text("dtype", value) : DTypeName("dtype", value);
  const std::optional<DType> dtype = ParseDType(name);
  if (dtype && Widen(*dtype) == DType::kFloat32) return *dtype;
  Refuse("dtype is ", Quoted(name), ", but must be float32, float16 or bfloat16");
}

std::string Arguments::Path(const char* name, nb::handle value) const {
  const auto path = nb::cast<nb::bytes>(Convert("path", name, value));
  return {path.c_str(), path.size()};
}

int64_t Arguments::Integer(const char* name, nb::handle value) const {
  return nb::cast<int64_t>(Convert("integer", name, value));
}

int64_t Arguments::Bits(const char* name, nb::handle value) const {
  return nb::cast<int64_t>(Convert("bits", name, value));
}

int64_t Arguments::Key(const char* name, nb::handle value) const {
  if (int64_t key = 0; PyLong_CheckExact(value.ptr()) && nb::try_cast(value, key)) return key;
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

std::optional<client::Missing> Arguments::MissingOrDefault(nb::handle value) const {
  if (value.ptr() == Py_Ellipsis) return std::nullopt;
  return Missing(value);
}

client::LookupDefaults Arguments::Defaults(const nb::dict& settings) const {
  const auto given = [&](const char* name) { return settings.attr("get")(name); };
  client::LookupDefaults defaults = {.pooling = TextOrEmpty("pooling", given("pooling")),
                                     .missing = TextOrEmpty("missing", given("missing"))};
  if (const nb::object key = given("padding_key"); !key.is_none()) {
    defaults.padding_key = Key("padding_key", key);
  }
  return defaults;
}

bool Arguments::InOrder(nb::handle duplicates) const {
  return Choice("duplicates", duplicates, {"sum", "in_order"}) == 1;
}

std::optional<client::Optimizer> Arguments::Optimizer(nb::handle value) const {
  if (value.is_none()) return std::nullopt;
  return client::Optimizer{Text("optimizer", value[0]), Settings(nb::cast<nb::dict>(value[1]))};
}

client::TableSpec Arguments::Spec(const nb::dict& settings) const {
  const nb::object init = settings["init"];
  client::TableSpec spec{.dim = Integer("dim", settings["dim"]),
                         .dtype = DTypeName("dtype", settings["dtype"]),
                         .optimizer = Optimizer(settings["optimizer"]),
                         .init = {static_cast<client::Initializer::Kind>(nb::cast<int>(init[0])),
                                  Real("low", init[1]), Real("high", init[2]), Real("std", init[3]),
                                  static_cast<uint64_t>(Bits("seed", init[4]))},
                         .admit_after = Integer("admit_after", settings["admit_after"])};
  if (!settings["rows"].is_none()) spec.rows = Integer("rows", settings["rows"]);
  if (!settings["max_rows"].is_none()) spec.max_rows = Integer("max_rows", settings["max_rows"]);
  if (!settings["ttl"].is_none()) spec.ttl = Real("ttl", settings["ttl"]);
  spec.defaults = Defaults(settings);
  return spec;
}

std::vector<std::string> Arguments::TableNames(nb::handle tables) const {
  const nb::object given = IsListOrTuple(tables) || nb::isinstance<nb::str>(tables)
                               ? nb::borrow(tables)
                               : Convert("unpacked", "tables", tables);
  if (!IsListOrTuple(given)) return {Text("a table's name", given)};
  std::vector<std::string> names;
  names.reserve(nb::len(given));
  for (nb::handle name : given) names.push_back(Text("a table's name", name));
  return names;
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
  if (value.is_none() || value.ptr() == Py_Ellipsis || nb::isinstance<nb::str>(value)) return {};
  nb::object entries = IsListOrTuple(value) ? nb::borrow(value) : Convert("unpacked", name, value);
  if (!IsListOrTuple(entries)) return {};
  if (nb::len(entries) == features) return entries;
  Refuse(name, " has ", nb::len(entries), " entries, but there are ", features, " tables");
}

std::vector<client::Feature> Arguments::Features(nb::handle tables, nb::handle pooling,
                                                 nb::handle padding_key) const {
  std::vector<std::string> names = TableNames(tables);
  std::vector features(names.size(), client::Feature());
  for (size_t i = 0; i < names.size(); ++i) features[i].table = std::move(names[i]);

  // Reads a setting that is given once or for each feature. `...` stands for the table's default.
  const auto fill = [&](const char* name, nb::handle value, auto read, auto set) {
    if (const nb::object entries = PerFeature(name, value, features.size())) {
      for (size_t i = 0; i < features.size(); ++i) {
        const nb::object entry = entries[i];
        if (entry.ptr() != Py_Ellipsis) set(features[i], read(entry));
      }
    } else if (value.ptr() != Py_Ellipsis) {
      const auto entry = read(value);
      for (client::Feature& feature : features) set(feature, entry);
    }
  };
  const auto read_pooling = [&](nb::handle value) {
    return static_cast<client::Pooling>(
        Choice("pooling", value, {"sum", "mean", "sqrtn", "max", "none"}));
  };
  fill("pooling", pooling, read_pooling,
       [](client::Feature& feature, client::Pooling chosen) { feature.pooling = chosen; });
  const auto read_key = [&](nb::handle value) {
    return value.is_none() ? std::nullopt : std::optional(Key("padding_key", value));
  };
  fill("padding_key", padding_key, read_key,
       [](client::Feature& feature, std::optional<int64_t> key) {
         feature.padding_key = key;
         feature.no_padding = !key;
       });
  return features;
}

std::vector<nb::object> Arguments::Grads(nb::handle grad,
                                         std::span<const client::Feature> features) const {
  if (!HasOutputPerFeature(features)) return {nb::borrow(grad)};
  if (!IsListOrTuple(grad) || nb::len(grad) != features.size()) {
    Refuse("with the pooling none, grad must be a list of ", features.size(),
           " arrays, one for each table");
  }
  std::vector<nb::object> grads;
  for (nb::handle entry : grad) grads.push_back(nb::borrow(entry));
  return grads;
}

}  // namespace sparseops::python
