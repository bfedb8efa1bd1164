#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <variant>

namespace sparseops {

// A setting of an op or an optimizer.
using Attribute = std::variant<bool, int64_t, double, std::string>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

}  // namespace sparseops
