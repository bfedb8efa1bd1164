#include "sparseops/hash_key.h"

#include "common/checkpoint/ids.h"

namespace sparseops::client {

int64_t HashKey(std::string_view text) { return HashText(text); }

}  // namespace sparseops::client
