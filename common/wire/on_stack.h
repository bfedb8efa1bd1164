#pragma once

#include <google/protobuf/arena.h>

namespace sparseops {

// A protobuf message that lives on the stack together with its submessages. A batch has dozens of
// features, and each would otherwise cost a malloc. It is a local variable of one thread.
template <typename Proto>
class OnStack {
 public:
  Proto& operator*() { return *message_; }
  Proto* operator->() { return message_; }

 private:
  alignas(8) char block_[8 << 10];
  google::protobuf::Arena arena_{block_, sizeof(block_)};
  Proto* message_ = Proto::default_instance().New(&arena_);
};

}  // namespace sparseops
