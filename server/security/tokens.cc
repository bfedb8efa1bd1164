#include "server/security/tokens.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>
#include <map>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace sparseops {
namespace {

// Splits a line into words, and leaves out its comment.
std::vector<std::string> WordsOf(const std::string& line) {
  std::vector<std::string> words = absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
  const auto is_comment = [](const std::string& word) { return word.starts_with('#'); };
  words.erase(std::ranges::find_if(words, is_comment), words.end());
  return words;
}

absl::StatusOr<Access> AccessOf(const std::vector<std::string>& words) {
  if (words.size() != 2) return Invalid("it must be two words: read, write or admin, and a token");
  // Quotes would become part of the token, which nobody means.
  const auto is_allowed = [](char c) { return absl::ascii_isgraph(c) && c != '"' && c != '\''; };
  if (!std::ranges::all_of(words[1], is_allowed)) {
    return Invalid("a token must be printable ASCII without quotes");
  }
  for (const Access access : {Access::kRead, Access::kWrite, Access::kAdmin}) {
    if (absl::AsciiStrToLower(words[0]) == ToString(access)) return access;
  }
  return Invalid("the first word must be read, write or admin");
}

}  // namespace

Tokens::Digest Tokens::DigestOf(std::string_view token) {
  Digest digest;
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(), digest.data());
  return digest;
}

absl::StatusOr<Tokens> Tokens::Parse(std::string_view text) {
  if (text.find('\0') != text.npos) return Invalid("it is not plain text; save it as UTF-8");
  if (constexpr std::string_view kBom = "\xef\xbb\xbf"; text.starts_with(kBom)) {
    text.remove_prefix(kBom.size());
  }
  const std::vector<std::string> lines =
      absl::StrSplit(absl::StrReplaceAll(std::string(text), {{"\r\n", "\n"}, {"\r", "\n"}}), '\n');
  Tokens tokens;
  std::map<std::string, std::pair<size_t, Access>> seen;
  for (size_t number = 1; number <= lines.size(); ++number) {
    const std::vector<std::string> words = WordsOf(lines[number - 1]);
    if (words.empty()) continue;
    ASSIGN_OR_RETURN(const Access access, Within(Cat("line ", number), AccessOf(words)));
    const auto [first, is_new] = seen.try_emplace(words[1], number, access);
    if (is_new) tokens.entries_.push_back({DigestOf(words[1]), access});
    if (first->second.second != access) {
      return Invalid("line ", number, ": line ", first->second.first,
                     " gives the same token another access");
    }
  }
  if (tokens.entries_.empty()) return Invalid("it has no tokens");
  return tokens;
}

absl::Status Tokens::Check(std::string_view authorization, Access needed) const {
  constexpr std::string_view kScheme = "bearer ";
  if (absl::AsciiStrToLower(std::string(authorization.substr(0, kScheme.size()))) != kScheme) {
    return absl::UnauthenticatedError(
        "the server needs a token, as the metadata 'authorization: Bearer TOKEN'");
  }
  std::string_view token = authorization.substr(kScheme.size());
  while (token.starts_with(' ')) token.remove_prefix(1);
  const Digest digest = DigestOf(token);
  // At most one entry matches. All are compared without a branch, so that the time reveals nothing.
  int level = 0;
  for (const Entry& entry : entries_) {
    const int same = CRYPTO_memcmp(digest.data(), entry.digest.data(), digest.size()) == 0;
    level |= -same & static_cast<int>(entry.access);
  }
  const auto granted = static_cast<Access>(level);
  if (granted == Access::kAnyone) return absl::UnauthenticatedError("the token is not known");
  if (granted >= needed) return absl::OkStatus();
  return absl::PermissionDeniedError(
      Cat("it needs ", needed, " access, but the token gives ", granted, " access"));
}

}  // namespace sparseops
