#include "common/wire/convert.h"

#include "kernels/base/text.h"

namespace sparseops {

v1::Attribute ToWire(const Attribute& attribute) {
  v1::Attribute wire;
  if (const auto* flag = std::get_if<bool>(&attribute)) wire.set_bool_value(*flag);
  if (const auto* integer = std::get_if<int64_t>(&attribute)) wire.set_int_value(*integer);
  if (const auto* real = std::get_if<double>(&attribute)) wire.set_float_value(*real);
  if (const auto* text = std::get_if<std::string>(&attribute)) wire.set_string_value(*text);
  return wire;
}

void ToWire(const Attributes& attributes, WireAttributes& wire) {
  for (const auto& [name, attribute] : attributes) wire[name] = ToWire(attribute);
}

// Abseil and gRPC give their codes the same numbers.
grpc::Status ToWire(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), Printable(Cat(status.message()))};
}

std::optional<Attribute> FromWire(const v1::Attribute& wire) {
  switch (wire.value_case()) {
    case v1::Attribute::kBoolValue:
      return wire.bool_value();
    case v1::Attribute::kIntValue:
      return wire.int_value();
    case v1::Attribute::kFloatValue:
      return wire.float_value();
    case v1::Attribute::kStringValue:
      return wire.string_value();
    case v1::Attribute::VALUE_NOT_SET:
      break;
  }
  return std::nullopt;
}

absl::StatusOr<Attributes> FromWire(const WireAttributes& wire) {
  Attributes attributes;
  for (const auto& [name, value] : wire) {
    std::optional<Attribute> attribute = FromWire(value);
    if (!attribute) return Invalid("attribute ", Quoted(name), " has no value");
    attributes.emplace(name, *std::move(attribute));
  }
  return attributes;
}

absl::Status FromWire(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

}  // namespace sparseops
