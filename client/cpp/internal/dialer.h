#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "absl/synchronization/mutex.h"
#include "client/cpp/internal/channel.h"

namespace sparseops::client {

// Holds the channel to one server, and replaces it when the server is lost. It is thread-safe, and
// belongs to a Connection.
//
// Keeping the old channel would not do: gRPC waits up to two minutes before it asks DNS again, and
// it counts a silent server as connected. So while the server is lost this tries new channels, each
// of which connects only once the server has answered. The first that does takes over. Until then
// the old one stays in use, since it knows the last address even if DNS is down.
class Dialer {
 public:
  using Dial = std::function<std::shared_ptr<const Channel>()>;

  explicit Dialer(Dial dial) : dial_(std::move(dial)), current_(dial_()) {}

  // Returns the channel for the next call.
  std::shared_ptr<const Channel> Current();
  bool Connected() const;

  // Reports the failure of something that began at `since`. It is ignored if the channel has been
  // replaced since then.
  void MarkLost(Clock::time_point since);
  void MarkFound();
  // False from MarkLost until a new channel has connected, or until MarkFound.
  bool Usable();

 private:
  // Takes the next step towards a new channel, without waiting.
  void Redial() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Dial dial_;
  mutable absl::Mutex mutex_;
  std::atomic<bool> lost_ = false;  // is set under the mutex, and may be read without it
  std::shared_ptr<const Channel> current_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<const Channel> candidate_ ABSL_GUARDED_BY(mutex_);
  Clock::time_point replaced_at_ ABSL_GUARDED_BY(mutex_);
  Clock::time_point dialed_at_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sparseops::client
