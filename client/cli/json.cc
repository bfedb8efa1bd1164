#include "client/cli/json.h"

#include <cmath>

#include "absl/strings/str_replace.h"
#include "client/cli/text.h"
#include "kernels/base/status.h"

namespace sparseops::cli {

Json Json::Object(const Members& members) {
  std::vector<std::string> pieces;
  pieces.reserve(members.size());
  for (const auto& [name, value] : members) pieces.push_back(Json(name).text_ + ": " + value.text_);
  return Verbatim("{" + Join(pieces) + "}");
}

Json Json::Verbatim(std::string text) {
  Json json;
  json.text_ = std::move(text);
  return json;
}

Json Json::Array(const std::vector<Json>& items) {
  Json array;
  array.text_ = "[";
  for (const Json& item : items) array.text_.append(&item == &items[0] ? "" : ", ") += item.text_;
  array.text_ += "]";
  return array;
}

Json Json::Of(const Attribute& attribute) {
  return std::visit([](const auto& value) { return Json(value); }, attribute);
}

Json::Json(const std::string& text)
    : text_(Cat("\"", Printable(absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}})),
                "\"")) {}

Json::Json(float number)
    : text_(std::isfinite(number) ? FormatFloat(number) : Json(FormatFloat(number)).text_) {}

Json::Json(double number)
    : text_(std::isfinite(number) ? FormatFloat(number) : Json(FormatFloat(number)).text_) {}

}  // namespace sparseops::cli
