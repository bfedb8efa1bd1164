// Checks and escapes text from users, which may contain any bytes.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace sparseops {

// Removes the first UTF-8 character from `text`, which must not be empty, and returns it. If the
// text does not start with a valid character, removes one byte and returns nothing.
std::optional<char32_t> TakeCharacter(std::string_view& text);

bool IsUtf8(std::string_view text);

// Escapes as \uXXXX the characters that could control a terminal or disguise a log line: control
// characters, line separators and direction marks. Bytes that are not UTF-8 become \ufffd.
std::string Printable(std::string_view text);

}  // namespace sparseops
