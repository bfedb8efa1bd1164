#include "client/cpp/internal/security.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "absl/strings/ascii.h"

namespace sparseops::client {
namespace {

bool StaysOnThisMachine(std::string_view address) {
  if (address.starts_with("unix:")) return true;
  const size_t colon = address.rfind(':');
  if (colon == std::string_view::npos) return false;
  if (!std::ranges::all_of(address.substr(colon + 1), absl::ascii_isdigit)) return false;
  const std::string host(address.substr(0, colon));
  if (host == "localhost" || host == "[::1]" || host == "[::]" || host == "0.0.0.0") return true;
  in_addr ip;
  return inet_pton(AF_INET, host.c_str(), &ip) == 1 && ntohl(ip.s_addr) >> 24 == IN_LOOPBACKNET;
}

absl::StatusOr<std::string> ReadPem(std::string_view name, const std::string& path,
                                    std::string_view label) {
  constexpr size_t kMaxBytes = 4 << 20;
  if (path.empty()) return "";
  // The error does not quote the text, which may be a private key.
  if (path.find("-----") != std::string::npos) {
    return Invalid("tls: ", name, " must be a file's path, not its contents");
  }
  std::ifstream file(path);
  if (!file) return Invalid("tls: cannot read ", name, " ", Quoted(path), ": ", strerror(errno));
  std::string text(kMaxBytes, '\0');
  text.resize(file.read(text.data(), kMaxBytes).gcount());
  if (text.find(Cat(label, "-----")) != std::string::npos) return text;
  return Invalid("tls: ", name, " ", Quoted(path), " holds no ", label, " in PEM form");
}

}  // namespace

absl::Status CheckToken(const ClientOptions& options, std::string_view address) {
  if (options.token.empty()) return absl::OkStatus();
  const auto bad = std::ranges::find_if_not(options.token, absl::ascii_isgraph);
  if (bad != options.token.end()) {
    return Invalid("token: byte ", bad - options.token.begin(),
                   " is white space or not printable ASCII");
  }
  if (options.tls || options.insecure || StaysOnThisMachine(address)) return absl::OkStatus();
  return Invalid("the token would travel to ", Quoted(address),
                 " in clear text; set tls, or set insecure if the network is trusted");
}

absl::StatusOr<grpc::SslCredentialsOptions> ReadPems(const TlsOptions& options) {
  if (options.cert.empty() != options.key.empty()) return Invalid("tls: cert and key go together");
  grpc::SslCredentialsOptions pems;
  ASSIGN_OR_RETURN(pems.pem_root_certs, ReadPem("ca", options.ca, "CERTIFICATE"));
  ASSIGN_OR_RETURN(pems.pem_cert_chain, ReadPem("cert", options.cert, "CERTIFICATE"));
  ASSIGN_OR_RETURN(pems.pem_private_key, ReadPem("key", options.key, "PRIVATE KEY"));
  return pems;
}

}  // namespace sparseops::client
