#include "kernels/base/status.h"

#include "absl/strings/escaping.h"
#include "kernels/base/text.h"

namespace sparseops {

std::string Quoted(std::string_view text) {
  constexpr size_t kMaxLength = 300;
  // Move back so as not to cut a UTF-8 character in half.
  size_t length = kMaxLength;
  while (length < text.size() && length > kMaxLength - 3 && (text[length] & 0xc0) == 0x80) --length;
  const std::string escaped = absl::Utf8SafeCEscape(std::string(text.substr(0, length)));
  return Cat("'", Printable(escaped), text.size() > kMaxLength ? "...'" : "'");
}

absl::Status Within(std::string_view context, const absl::Status& status) {
  if (status.ok()) return status;
  absl::Status result(status.code(), Cat(Printable(context), ": ", status.message()));
  status.ForEachPayload([&](auto url, const absl::Cord& value) { result.SetPayload(url, value); });
  return result;
}

constexpr char kRetryable[] = "sparseops/retryable";

absl::Status Retryable(absl::Status status) {
  status.SetPayload(kRetryable, {});
  return status;
}

bool IsRetryable(const absl::Status& status) { return status.GetPayload(kRetryable).has_value(); }

}  // namespace sparseops
