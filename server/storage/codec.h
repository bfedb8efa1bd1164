// Structs as the fields of a record.
//
//   bool, integer, double   An int, or a float
//   string, span            An array
//   optional, vector        An int of how many values follow
//   variant                 An int of which alternative follows
//   struct                  What its Members() ties, in that order
#pragma once

#include <optional>
#include <string>
#include <tuple>
#include <variant>

#include "server/storage/record.h"

namespace sparseops {

template <typename T>
void Put(Record& record, const T& value) {
  if constexpr (std::is_integral_v<T>) {
    record.Int(static_cast<int64_t>(value));
  } else if constexpr (std::is_floating_point_v<T>) {
    record.Float(value);
  } else if constexpr (
      requires { value.substr(); } || requires { value.size_bytes(); }) {
    record.Array(std::as_bytes(std::span(value)));
  } else if constexpr (requires { value.has_value(); }) {
    record.Int(value.has_value());
    if (value) Put(record, *value);
  } else if constexpr (requires { value.size(); }) {
    record.Int(std::ssize(value));
    for (const auto& item : value) Put(record, item);
  } else if constexpr (requires { value.index(); }) {
    record.Int(static_cast<int64_t>(value.index()));
    std::visit([&](const auto& held) { Put(record, held); }, value);
  } else {
    std::apply([&](const auto&... members) { (Put(record, members), ...); },
               const_cast<T&>(value).Members());
  }
}

template <typename T>
void Get(Fields& fields, T& value) {
  if constexpr (std::is_integral_v<T>) {
    value = static_cast<T>(fields.Int());
  } else if constexpr (std::is_floating_point_v<T>) {
    value = fields.Float();
  } else if constexpr (
      requires { value.substr(); } || requires { value.size_bytes(); }) {
    const auto array = fields.Array<typename T::value_type>();
    value = T(array.begin(), array.end());
  } else if constexpr (requires { value.has_value(); }) {
    if (fields.Int() != 0) Get(fields, value.emplace());
  } else if constexpr (requires { value.size(); }) {
    int64_t left = fields.Int();
    for (; left > 0 && fields; --left) Get(fields, value.emplace_back());
    if (left != 0) fields.MarkMalformed();
  } else if constexpr (requires { value.index(); }) {
    [&]<size_t... kIndex>(size_t index, std::index_sequence<kIndex...>) {
      ((index == kIndex ? Get(fields, value.template emplace<kIndex>()) : void()), ...);
      if (index >= sizeof...(kIndex)) fields.MarkMalformed();
    }
    (fields.Int(), std::make_index_sequence<std::variant_size_v<T>>());
  } else {
    std::apply([&](auto&... members) { (Get(fields, members), ...); }, value.Members());
  }
}

// The record borrows the value's large arrays.
template <typename T>
Record ToRecord(const T& value) {
  Record record;
  Put(record, value);
  return record;
}

// The value's spans borrow the fields' bytes.
template <typename T>
absl::StatusOr<T> FromFields(Fields fields) {
  T value = {};
  Get(fields, value);
  if (fields) fields.MarkMalformed();
  RETURN_IF_ERROR(fields.status());
  return value;
}

}  // namespace sparseops
