#include "client/cpp/internal/addresses.h"

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "kernels/base/numbers.h"

namespace sparseops::client {
namespace {

// gRPC reads these itself, commas included.
bool IsGrpcList(std::string_view text) {
  return text.starts_with("ipv4:") || text.starts_with("ipv6:");
}

// gRPC would take port 443 for a missing one, and wrap one that is too large.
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

absl::StatusOr<std::string> ReadShard(const std::string& text) {
  std::vector<std::string> replicas = absl::StrSplit(text, '|');
  for (std::string& replica : replicas) {
    replica = std::string(Trim(replica));
    // A final bar makes a list of one replica.
    if (replica.empty() && &replica == &replicas.back() && replicas.size() > 1) continue;
    if (IsAddress(replica)) continue;
    return Invalid("address ", Quoted(replica), " is neither HOST:PORT nor unix:PATH");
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
    ASSIGN_OR_RETURN(shard, ReadShard(shard));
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

}  // namespace sparseops::client
