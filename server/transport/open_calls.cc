#include "server/transport/open_calls.h"

#include <grpc/grpc_security.h>

#include <string>
#include <utility>

namespace sparseops {
namespace {

// Returns an id of the call's connection. The peer's address would not do, as all clients of a Unix
// socket share one. But each connection has its own authentication context, with or without TLS.
uint64_t ConnectionOf(grpc::ServerContext& context) {
  grpc_auth_context* const authentication = grpc_call_auth_context(context.c_call());
  if (authentication == nullptr) return std::hash<std::string>()(context.peer());
  const auto id = reinterpret_cast<uintptr_t>(authentication);
  grpc_auth_context_release(authentication);  // the call still holds it
  return id;
}

}  // namespace

OpenCalls::Entry::Entry(OpenCalls& calls, grpc::ServerContext& context)
    : calls_(calls), context_(context), connection_id_(ConnectionOf(context)) {
  const absl::MutexLock lock(&calls_.mutex_);
  connection_ = &calls_.connections_[connection_id_];
  ++connection_->calls;
  position_ = calls_.entries_.insert(calls_.entries_.end(), this);
}

OpenCalls::Entry::~Entry() {
  EndWaiting();
  const absl::MutexLock lock(&calls_.mutex_);
  calls_.entries_.erase(position_);
  if (--connection_->calls == 0) calls_.connections_.erase(connection_id_);
}

void OpenCalls::Entry::BeginWaiting(Clock::time_point deadline, int64_t unsent_bytes) {
  deadline_.store(deadline, std::memory_order_relaxed);
  if (const int64_t more = unsent_bytes - std::exchange(own_bytes_, unsent_bytes); more != 0) {
    connection_->unsent_bytes += more;
  }
}

void OpenCalls::CancelOverdue(Clock::time_point now) {
  // The delay lets a live client report its own timeout first, or read the server's error.
  constexpr std::chrono::milliseconds kGrace(500);
  const absl::MutexLock lock(&mutex_);
  for (Entry* entry : entries_) {
    Clock::time_point deadline = entry->deadline_;
    if (deadline < now - kGrace &&
        entry->deadline_.compare_exchange_strong(deadline, Clock::time_point::max())) {
      entry->context_.TryCancel();
    }
  }
}

}  // namespace sparseops
