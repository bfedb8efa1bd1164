// What the benchmarks' Python modules share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <cstring>
#include <stdexcept>
#include <thread>

#include "kernels/core/tensor.h"

namespace sparseops {

namespace nb = nanobind;

template <typename T>
using Array = nb::ndarray<const T, nb::c_contig, nb::device::cpu>;
using Names = std::vector<std::string>;

template <typename T>
T OrRaise(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

template <typename T>
Tensor ViewOf(const Array<T>& array) {
  const Shape shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  return Tensor::View(kDTypeOf<T>, shape, array.data());
}

inline Tensor CopyOf(nb::handle value) {
  const auto array = nb::cast<nb::ndarray<nb::ro, nb::c_contig>>(value);
  const DType dtype = ParseDType(nb::cast<std::string>(value.attr("dtype").attr("name"))).value();
  const Shape shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  Tensor copy = OrRaise(Tensor::Allocate(dtype, shape));
  memcpy(copy.data(), array.data(), copy.bytes());
  return copy;
}

inline std::vector<NamedTensor> CopiesOf(const nb::dict& arrays) {
  std::vector<NamedTensor> copies;
  for (const auto& [name, value] : arrays) {
    copies.push_back({nb::cast<std::string>(name), CopyOf(value)});
  }
  return copies;
}

inline nb::object ToNumpy(const Tensor& tensor) {
  const std::vector<int64_t> shape(tensor.shape().begin(), tensor.shape().end());
  return nb::module_::import_("numpy").attr("ndarray")(shape, ToString(tensor.dtype()),
                                                       nb::bytes(tensor.data(), tensor.bytes()));
}

// As Contender.loop, on the same clock.
template <typename Keys, typename Call>
std::vector<double> Loop(const std::vector<Keys>& calls, const std::vector<double>& due,
                         Call call) {
  using Seconds = std::chrono::duration<double>;
  const auto now = [] { return Seconds(std::chrono::steady_clock::now().time_since_epoch()); };
  const nb::gil_scoped_release release;
  std::vector<double> times;
  for (size_t i = 0; i < calls.size(); ++i) {
    std::this_thread::sleep_for(Seconds(due.at(i)) - now());
    times.push_back(now().count());
    call(calls[i]);
    times.push_back(now().count());
  }
  return times;
}

}  // namespace sparseops
