#include "client/cpp/hash_key.h"

#include <xxhash.h>

namespace sparseops::client {

int64_t HashKey(std::string_view text) {
  return static_cast<int64_t>(XXH3_64bits(text.data(), text.size()));
}

}  // namespace sparseops::client
