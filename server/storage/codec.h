// Encodes structs as the fields of a file entry, and decodes them.
//
//   bool, integer, double   An int, or a float
//   string, span            An array
//   optional, vector        An int of how many values follow
//   variant                 An int of which alternative follows
//   struct                  An int of how many members follow, then those that Members() ties
//
// A struct may therefore gain members at its end, and reading an older entry leaves those at their
// defaults. Format version 1 stored no count of members, so a struct that has grown since then
// states its old count as kVersion1Members.
#pragma once

#include <tuple>
#include <variant>

#include "server/storage/entry.h"

namespace sparseops {

template <typename T>
void Put(FileEntry& entry, const T& value) {
  if constexpr (std::is_integral_v<T>) {
    entry.Int(static_cast<int64_t>(value));
  } else if constexpr (std::is_floating_point_v<T>) {
    entry.Float(value);
  } else if constexpr (
      requires { value.substr(); } || requires { value.size_bytes(); }) {
    entry.Array(std::as_bytes(std::span(value)));
  } else if constexpr (requires { value.has_value(); }) {
    entry.Int(value.has_value());
    if (value) Put(entry, *value);
  } else if constexpr (requires { value.size(); }) {
    entry.Int(std::ssize(value));
    for (const auto& item : value) Put(entry, item);
  } else if constexpr (requires { value.index(); }) {
    entry.Int(static_cast<int64_t>(value.index()));
    std::visit([&](const auto& held) { Put(entry, held); }, value);
  } else {
    const auto members = const_cast<T&>(value).Members();
    entry.Int(std::tuple_size_v<decltype(members)>);
    std::apply([&](const auto&... member) { (Put(entry, member), ...); }, members);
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
    const auto members = value.Members();
    const uint64_t known = std::tuple_size_v<decltype(members)>;
    uint64_t left = known;
    if constexpr (requires { T::kVersion1Members; }) left = T::kVersion1Members;
    if (fields.version() > 1) left = fields.Int();
    if (left > known) return fields.MarkMalformed();
    std::apply([&](auto&... member) { ((left > 0 ? (--left, Get(fields, member)) : void()), ...); },
               members);
  }
}

// The result borrows the value's large arrays, so the value must outlive it.
template <typename T>
FileEntry ToEntry(const T& value) {
  FileEntry entry;
  Put(entry, value);
  return entry;
}

// The spans in the result point into the bytes that `fields` reads.
template <typename T>
absl::StatusOr<T> FromFields(Fields fields) {
  T value = {};
  Get(fields, value);
  if (fields) fields.MarkMalformed();
  RETURN_IF_ERROR(fields.status());
  return value;
}

}  // namespace sparseops
