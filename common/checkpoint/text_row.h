// One line of text that holds an id and its vector.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/base/status.h"

namespace sparseops {

// With the separator ' ', as in GloVe, a quote is a character like any other. With another, fields
// may be quoted as in CSV, and the whole vector may be one field, such as "[1, 2]" or "1 2".
class TextRow {
 public:
  TextRow(std::string_view line, char separator);

  // Also a spreadsheet's row of empty cells.
  bool blank() const { return id_.empty() && values_.empty(); }
  // With the separator ' ', only its first word until Parse.
  const std::string& id() const { return id_; }
  // The fields after the id.
  std::vector<std::string_view> Fields() const;

  // Fails unless the line has just that many finite numbers.
  absl::Status Parse(std::span<float> vector);

 private:
  bool ParsePlain(std::span<float> vector) const;

  std::string_view line_;
  bool spaced_;
  std::string id_;
  std::string_view values_;
  char between_values_;
};

// Whether a field is meant as a number, even a bad one such as "0,5" or "1.2x".
bool LooksNumeric(std::string_view field);

}  // namespace sparseops
