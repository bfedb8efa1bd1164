#pragma once

#include <google/protobuf/arena.h>

namespace sparseops {

// A message on the stack, with its parts: a batch has dozens of features, each else a malloc.
template <typename Message>
class OnStack {
 public:
  Message& operator*() { return *message_; }
  Message* operator->() { return message_; }

 private:
  alignas(8) char block_[8 << 10];
  google::protobuf::Arena arena_{block_, sizeof(block_)};
  Message* message_ = Message::default_instance().New(&arena_);
};

}  // namespace sparseops
