#include "client/cli/json.h"

#include "absl/strings/str_replace.h"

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

Json::Json(const std::string& text)
    : text_(Cat("\"", Printable(absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}})),
                "\"")) {}

}  // namespace sparseops::cli
