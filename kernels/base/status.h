// Building and passing on errors.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "sparseops/status_macros.h"

namespace sparseops {

// Concatenates strings, numbers and any value for which a ToString function exists.
template <typename... Pieces>
std::string Cat(const Pieces&... pieces) {
  std::string text;
  const auto append = [&text]<typename T>(const T& piece) {
    if constexpr (std::is_convertible_v<T, std::string_view>) {
      text += std::string_view(piece);
    } else if constexpr (requires { ToString(piece); }) {
      text += ToString(piece);
    } else {
      absl::StrAppend(&text, piece);
    }
  };
  (append(pieces), ...);
  return text;
}

// Returns an INVALID_ARGUMENT error whose message is the concatenated pieces.
template <typename... Pieces>
[[gnu::cold, gnu::noinline]] absl::Status Invalid(const Pieces&... pieces) {
  return absl::InvalidArgumentError(Cat(pieces...));
}

// Quotes, escapes and truncates a user's text, so that it can appear in an error or a log line.
std::string Quoted(std::string_view text);

// Puts "context: " before an error's message. An OK status is returned unchanged.
absl::Status Within(std::string_view context, const absl::Status& status);

template <typename T>
absl::StatusOr<T> Within(std::string_view context, absl::StatusOr<T> result) {
  if (!result.ok()) return Within(context, result.status());
  return result;
}

// Marks an error as temporary: the same call may succeed a moment later. Within keeps the mark.
absl::Status Retryable(absl::Status status);
bool IsRetryable(const absl::Status& status);

}  // namespace sparseops
