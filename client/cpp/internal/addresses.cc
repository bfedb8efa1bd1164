#include "client/cpp/internal/addresses.h"

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "kernels/base/numbers.h"

namespace sparseops::client {
namespace {

// In these forms a comma separates the addresses of one server, and gRPC parses them itself.
bool IsGrpcList(std::string_view text) {
  return text.starts_with("ipv4:") || text.starts_with("ipv6:");
}

// The port is checked here, because gRPC would use 443 for a missing one and wrap a large one.
bool IsAddress(std::string_view text) {
  for (const std::string_view scheme : {"unix:", "unix-abstract:", "dns:"}) {
    if (text.starts_with(scheme)) return true;
  }
  if (IsGrpcList(text)) return true;
  const size_t colon = text.rfind(':');
  if (colon == 0 || colon == text.npos || text.find_first_of(" \t\r\n/;") != text.npos) {
    return false;
  }
  const std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  return (bracketed || host.find(':') == host.npos) && ToNumber<uint16_t>(text.substr(colon + 1));
}

absl::StatusOr<std::string> ParseShard(const std::string& text) {
  std::vector<std::string> replicas = absl::StrSplit(text, '|');
  for (std::string& replica : replicas) {
    replica = std::string(Trim(replica));
    // A bar at the end, as in "a:1|", marks a single address as a replica.
    if (replica.empty() && &replica == &replicas.back() && replicas.size() > 1) continue;
    if (IsAddress(replica)) continue;
    return BadAddressError(replica);
  }
  return absl::StrJoin(replicas, "|");
}

}  // namespace

absl::StatusOr<std::vector<std::string>> SplitShards(std::string_view list) {
  std::vector<std::string> shards = {std::string(list)};
  if (!IsGrpcList(list)) shards = absl::StrSplit(std::string(list), ',');
  for (std::string& shard : shards) {
    if (shards.size() > 1 && Trim(shard).empty()) {
      return Invalid(Quoted(list), " must have one address between commas");
    }
    ASSIGN_OR_RETURN(shard, ParseShard(shard));
  }
  return shards;
}

absl::StatusOr<std::vector<std::string>> SplitShards(const std::vector<std::string>& entries) {
  if (entries.empty()) return Invalid("the list of addresses is empty");
  std::vector<std::string> shards;
  for (const std::string& entry : entries) {
    ASSIGN_OR_RETURN(const std::vector<std::string> listed, SplitShards(entry));
    if (entries.size() > 1 && listed.size() > 1) {
      return Invalid("address ", Quoted(entry), " names several shards, but is one entry of a ",
                     "list of shards; replicas are joined by '|'");
    }
    shards.insert(shards.end(), listed.begin(), listed.end());
  }
  return shards;
}

absl::Status BadAddressError(std::string_view address) {
  return Invalid("address ", Quoted(address), " is neither HOST:PORT nor unix:PATH");
}

}  // namespace sparseops::client
