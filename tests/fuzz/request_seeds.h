#pragma once

#include <string>
#include <vector>

#include "kernels/core/shard.h"
#include "kernels/core/tensor.h"

namespace sparseops::fuzz {

inline constexpr Shard kShard = {1, 2};

struct SeedMessage {
  std::string method;  // the last word of its path
  std::string fields;  // in protobuf's text format
  std::vector<NamedTensor> tensors;
  bool on_shard = false;  // if set in a series' first message, the engine is kShard
};

// Series of messages that succeed on an engine without tables.
std::vector<std::vector<SeedMessage>> RequestSeeds();

}  // namespace sparseops::fuzz
