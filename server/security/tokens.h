#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "kernels/base/status.h"
#include "server/security/access.h"

namespace sparseops {

// The tokens of a --token-file. It keeps only their digests, and no error shows any part of one.
// It is immutable, so any thread may use it.
class Tokens {
 public:
  // Parses lines of `read|write|admin TOKEN`.
  static absl::StatusOr<Tokens> Parse(std::string_view text);

  // `authorization` is the call's metadata of that name. The time taken does not depend on which
  // token it is, or on how much of one it gets right.
  absl::Status Check(std::string_view authorization, Access needed) const;

  size_t size() const { return entries_.size(); }

 private:
  using Digest = std::array<unsigned char, 32>;
  struct Entry {
    Digest digest;
    Access access;
  };

  static Digest DigestOf(std::string_view token);

  std::vector<Entry> entries_;
};

}  // namespace sparseops
