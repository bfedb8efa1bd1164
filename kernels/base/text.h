// Users' text, which may hold any bytes.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace sparseops {

// Removes one UTF-8 character from the front of a text that is not empty. If none starts there,
// removes one byte and returns nothing.
std::optional<char32_t> TakeCharacter(std::string_view& text);

bool IsUtf8(std::string_view text);

// Writes as \uXXXX whatever could steer a terminal, break or reorder a line, or hide in it: control
// characters, line separators and marks of direction. Bytes that are not UTF-8 become \ufffd.
std::string Printable(std::string_view text);

}  // namespace sparseops
