#pragma once

#include <google/protobuf/message.h>

#include <map>

#include "tests/fuzz/fuzzer.h"

namespace sparseops::fuzz {

using google::protobuf::Message;

// Changes one field of a message. Changing its bytes would mostly break the lengths around it.
class MessageMutator {
 public:
  // Notes the values of its fields, to try them in other messages.
  void Learn(Message& message);
  void Mutate(Message& message, Random& random);

 private:
  using Field = google::protobuf::FieldDescriptor;

  std::string NewValue(const Field* field, const std::string& old, Random& random);

  std::map<const Field*, std::vector<std::string>> known_;  // in text format
};

}  // namespace sparseops::fuzz
