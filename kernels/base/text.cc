#include "kernels/base/text.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

#include "absl/strings/str_cat.h"

namespace sparseops {
namespace {

constexpr char32_t kReplacement = 0xfffd;

bool NeedsEscape(char32_t code) {
  constexpr std::pair<char32_t, char32_t> kRanges[] = {
      {0, 0x1f},        {0x7f, 0x9f},     {0x61c, 0x61c},   {0x200e, 0x200f},
      {0x2028, 0x202e}, {0x2066, 0x206f}, {0xfeff, 0xfeff}, {kReplacement, kReplacement}};
  for (const auto& [first, last] : kRanges) {
    if (code >= first && code <= last) return true;
  }
  return false;
}

}  // namespace

std::optional<char32_t> TakeCharacter(std::string_view& text) {
  const std::string_view bytes = text;
  text.remove_prefix(1);
  const auto lead = static_cast<uint8_t>(bytes[0]);
  const size_t length = std::countl_one(lead);
  if (length == 0) return lead;
  if (length == 1 || length > std::min<size_t>(4, bytes.size())) return std::nullopt;
  char32_t code = lead & (0x7f >> length);
  for (const char byte : bytes.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return std::nullopt;
    code = code << 6 | (byte & 0x3f);
  }
  constexpr char32_t kLeast[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  if (code < kLeast[length] || code > 0x10ffff || surrogate) return std::nullopt;
  text = bytes.substr(length);
  return code;
}

bool IsUtf8(std::string_view text) {
  while (!text.empty()) {
    if (!TakeCharacter(text)) return false;
  }
  return true;
}

std::string Printable(std::string_view text) {
  std::string printable;
  while (!text.empty()) {
    const char* start = text.data();
    const char32_t code = TakeCharacter(text).value_or(kReplacement);
    if (NeedsEscape(code)) {
      absl::StrAppend(&printable, "\\u", absl::Hex(uint32_t{code}, absl::kZeroPad4));
    } else {
      printable.append(start, text.data());
    }
  }
  return printable;
}

}  // namespace sparseops
