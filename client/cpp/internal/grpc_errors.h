// The few things that gRPC tells only in the words of an error, and by no code of their own. Each
// function here errs on the safe side if a later gRPC changes its words.
#pragma once

#include <grpcpp/support/status.h>

#include <string_view>

namespace sparseops::client {

// Whether the call failed for lack of a connection, and so was never sent. Its code, UNAVAILABLE,
// is also that of a connection that broke in mid-call.
inline bool WasNeverSent(const grpc::Status& status) {
  const std::string message = status.error_message();
  return status.error_code() == grpc::UNAVAILABLE &&
         (message.starts_with("failed to connect to all addresses") ||
          message.starts_with("connections to all backends failing") ||
          message.starts_with("DNS resolution failed") ||
          message.starts_with("empty address list"));
}

// Whether the server's gRPC refused the request for its size, before the server could see it. A
// proxy may give the same code, RESOURCE_EXHAUSTED, after it has passed a request on.
inline bool WasTooLarge(const grpc::Status& status) {
  return status.error_code() == grpc::RESOURCE_EXHAUSTED &&
         status.error_message().starts_with("Received message larger");
}

// Returns advice to append to a failure to connect, since gRPC's own words seldom name the cause.
inline std::string_view ConnectionAdvice(std::string_view message, bool uses_tls) {
  const auto has = [&](const char* words) { return message.find(words) != message.npos; };
  if (has("Connection refused") || has("No such file") || has("resol")) return "";
  if (!uses_tls) return "; if the server uses TLS, set tls";
  if (has("Peer name")) return "; set the TLS server_name to a name that it has";
  if (has("empty address list")) return "; check that the TLS ca, cert and key are valid";
  return "; check that the server uses TLS, that the TLS ca signed its certificate, and that it "
         "accepts this client's cert and key if it asks for them";
}

}  // namespace sparseops::client
