#include "client/cpp/request_id.h"

#include <atomic>
#include <chrono>
#include <random>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"

namespace sparseops::client {
namespace {

constexpr char kPayloadUrl[] = "sparseops/request_id";

uint64_t Random64() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

}  // namespace

std::string NewRequestId() {
  static const uint64_t process = Random64();
  static std::atomic<uint64_t> count = 0;
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return absl::StrCat(now / std::chrono::milliseconds(1), "-", absl::Hex(process, absl::kZeroPad16),
                      "-", ++count);
}

std::string RequestIdOf(const absl::Status& status) {
  return std::string(status.GetPayload(kPayloadUrl).value_or(absl::Cord()));
}

absl::Status WithRequestId(absl::Status status, const std::string& request_id) {
  status.SetPayload(kPayloadUrl, absl::Cord(request_id));
  return status;
}

}  // namespace sparseops::client
