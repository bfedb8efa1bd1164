#pragma once

#include <forward_list>
#include <span>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "sparseops/api.h"

namespace sparseops {

// A batch only borrows its features. This keeps them until the program ends, so that a test can
// write them in place. It is thread-safe.
inline std::span<const api::Feature> Features(std::vector<api::Feature> features) {
  static absl::Mutex mutex;
  static std::forward_list<std::vector<api::Feature>> kept;
  const absl::MutexLock lock(&mutex);
  return kept.emplace_front(std::move(features));
}

}  // namespace sparseops
