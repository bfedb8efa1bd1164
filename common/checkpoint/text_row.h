#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/base/status.h"

namespace sparseops {

// Parses one line of text that holds an id and its vector. If the separator is a space, as in
// GloVe, quotes have no special meaning. With any other separator, fields may be quoted as in CSV,
// and the whole vector may be one field, such as "[1, 2]" or "1 2".
//
// It is not thread-safe. It points into the line, which must outlive it.
class TextRow {
 public:
  TextRow(std::string_view line, char separator);

  // Whether the line is empty, or has only empty cells as spreadsheets write them.
  bool blank() const { return id_.empty() && values_.empty(); }
  // If the separator is a space, this is only the id's first word until Parse has found the rest.
  const std::string& id() const { return id_; }
  // Returns the fields after the id.
  std::vector<std::string_view> Fields() const;

  // Fills `vector`. Fails unless the line has exactly that many values, all of them finite.
  absl::Status Parse(std::span<float> vector);

 private:
  bool ParsePlain(std::span<float> vector) const;

  std::string_view line_;
  bool space_separated_;
  std::string id_;
  std::string_view values_;  // the text after the id
  char value_separator_;
};

// Whether a field is meant as a number, even a bad one such as "0,5" or "1.2x".
bool LooksNumeric(std::string_view field);

}  // namespace sparseops
