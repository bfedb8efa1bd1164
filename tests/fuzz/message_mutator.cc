#include "tests/fuzz/message_mutator.h"

#include <google/protobuf/text_format.h>

#include "absl/strings/escaping.h"
#include "sparseops/v1/tensor.pb.h"

namespace sparseops::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::TextFormat;

// One value of a field. Text format lets one piece of code handle all types.
struct Value {
  Message* message;
  const FieldDescriptor* field;
  int index;  // -1 unless it is an element of a repeated field

  bool is_message() const { return field->message_type() != nullptr; }

  std::string Get() const {
    std::string text;
    TextFormat::PrintFieldValueToString(*message, field, index, &text);
    return is_message() ? "{" + text + "}" : text;
  }

  // Appends to a repeated field, if it is not an element.
  void Set(const std::string& text) const {
    if (TextFormat::ParseFieldValueFromString(text, field, message) && index >= 0) Remove();
  }

  void Remove() const {
    const auto& reflection = *message->GetReflection();
    if (index < 0) return reflection.ClearField(message, field);
    reflection.SwapElements(message, field, index, reflection.FieldSize(*message, field) - 1);
    reflection.RemoveLast(message, field);
  }
};

// Adds the values that it has, at any depth. With `unset`, the places for more too.
void Collect(Message& message, bool unset, std::vector<Value>& values) {
  const auto& reflection = *message.GetReflection();
  for (int f = 0; f < message.GetDescriptor()->field_count(); ++f) {
    const FieldDescriptor* field = message.GetDescriptor()->field(f);
    const bool repeated = field->is_repeated();
    const int count =
        repeated ? reflection.FieldSize(message, field) : reflection.HasField(message, field);
    if (unset && (repeated || count == 0)) values.push_back({&message, field, -1});
    for (int i = 0; i < count; ++i) {
      values.push_back({&message, field, repeated ? i : -1});
      if (!values.back().is_message()) continue;
      Collect(repeated ? *reflection.MutableRepeatedMessage(&message, field, i)
                       : *reflection.MutableMessage(&message, field),
              unset, values);
    }
  }
}

std::vector<Value> ValuesOf(Message& message, bool unset = false) {
  std::vector<Value> values;
  Collect(message, unset, values);
  return values;
}

// Gives each small tensor the bytes that its shape calls for.
void FitTensors(Message& message) {
  for (const Value& value : ValuesOf(message)) {
    if (value.message->GetDescriptor() != v1::Tensor::descriptor()) continue;
    auto& tensor = static_cast<v1::Tensor&>(*value.message);
    const Shape shape(tensor.shape().begin(), tensor.shape().end());
    const int64_t bytes = ByteSize(static_cast<DType>(tensor.dtype()), shape).value_or(INT64_MAX);
    if (bytes <= 8 << 10) tensor.mutable_data()->resize(bytes);
  }
}

}  // namespace

void MessageMutator::Learn(Message& message) {
  for (const Value& value : ValuesOf(message)) {
    std::vector<std::string>& known = known_[value.field];
    if (std::string text = value.Get(); std::ranges::count(known, text) == 0) {
      known.push_back(std::move(text));
    }
  }
}

std::string MessageMutator::NewValue(const Field* field, const std::string& old, Random& random) {
  const std::vector<std::string>& known = known_[field];
  if (!known.empty() && (field->message_type() != nullptr || OneIn(2, random))) {
    return Pick(known, random);
  }
  constexpr const char* kReals[] = {"0",    "-0.0",  "0.5",    "1",   "-1",  "1e-45",
                                    "1e19", "-1e39", "1e-300", "nan", "inf", "-inf"};
  switch (field->cpp_type()) {
    case Field::CPPTYPE_MESSAGE:
      return "{}";
    case Field::CPPTYPE_BOOL:
      return Cat(random() % 2);
    case Field::CPPTYPE_ENUM:
      return Cat(random() % 10);
    case Field::CPPTYPE_FLOAT:
    case Field::CPPTYPE_DOUBLE:
      return Pick(kReals, random);
    case Field::CPPTYPE_STRING: {
      std::string bytes;
      if (!old.empty()) absl::CUnescape(old.substr(1, old.size() - 2), &bytes);
      field->type() == Field::TYPE_BYTES ? MutateWord(bytes, random) : MutateBytes(bytes);
      return Cat("'", absl::CEscape(bytes), "'");
    }
    default:
      return Cat(EdgeValue(random));
  }
}

void MessageMutator::Mutate(Message& message, Random& random) {
  const std::vector<Value> values = ValuesOf(message, /*unset=*/OneIn(3, random));
  if (values.empty()) return;
  const Value& value = Pick(values, random);
  const bool appends = value.field->is_repeated() && value.index < 0;
  const std::string old = appends ? "" : value.Get();
  const std::string text = NewValue(value.field, old, random);
  if (OneIn(8, random)) {
    value.Remove();
  } else if (value.is_message() || OneIn(2, random)) {
    value.Set(text);
  } else {
    // A size, a dtype or a name that changes everywhere keeps the message consistent.
    for (const Value& other : ValuesOf(message)) {
      if (other.field->type() == value.field->type() && other.Get() == old) other.Set(text);
    }
  }
  if (!OneIn(8, random)) FitTensors(message);
}

}  // namespace sparseops::fuzz
