// Tells ThreadSanitizer how Abseil's locks order threads. Debian's Abseil is not built for it.
#include <sanitizer/tsan_interface.h>

#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "tests/fuzz/unwatched.h"
#include "tests/fuzz/wrap.h"

using absl::CondVar;
using absl::Duration;
using absl::Mutex;
using absl::Notification;

namespace {

void Locking(Mutex* mutex, unsigned flags, auto lock) {
  __tsan_mutex_pre_lock(mutex, flags);
  lock();
  __tsan_mutex_post_lock(mutex, flags, 0);
}

void Unlocking(Mutex* mutex, unsigned flags, auto unlock) {
  __tsan_mutex_pre_unlock(mutex, flags);
  unlock();
  __tsan_mutex_post_unlock(mutex, flags);
}

bool Waiting(Mutex* mutex, auto wait) {
  bool result = false;
  Unlocking(mutex, 0, [] {});
  Locking(mutex, 0, [&] { result = wait(); });
  return result;
}

}  // namespace

WRAP(void, Lock, (Mutex * mutex), "_ZN4absl7debian35Mutex4LockEv") {
  Locking(mutex, 0, [&] { RealLock(mutex); });
}

WRAP(void, Unlock, (Mutex * mutex), "_ZN4absl7debian35Mutex6UnlockEv") {
  Unlocking(mutex, 0, [&] { RealUnlock(mutex); });
}

WRAP(bool, TryLock, (Mutex * mutex), "_ZN4absl7debian35Mutex7TryLockEv") {
  const bool locked = RealTryLock(mutex);
  if (locked) Locking(mutex, __tsan_mutex_try_lock, [] {});
  return locked;
}

WRAP(void, ReaderLock, (Mutex * mutex), "_ZN4absl7debian35Mutex10ReaderLockEv") {
  Locking(mutex, __tsan_mutex_read_lock, [&] { RealReaderLock(mutex); });
}

WRAP(bool, ReaderTryLock, (Mutex * mutex), "_ZN4absl7debian35Mutex13ReaderTryLockEv") {
  const bool locked = RealReaderTryLock(mutex);
  if (locked) Locking(mutex, __tsan_mutex_read_lock | __tsan_mutex_try_lock, [] {});
  return locked;
}

WRAP(void, ReaderUnlock, (Mutex * mutex), "_ZN4absl7debian35Mutex12ReaderUnlockEv") {
  Unlocking(mutex, __tsan_mutex_read_lock, [&] { RealReaderUnlock(mutex); });
}

WRAP(void, Destroy, (Mutex * mutex), "_ZN4absl7debian35MutexD1Ev") {
  RealDestroy(mutex);
  // gRPC's own mutexes are kept alive by counts that the sanitizer cannot see. It still watches
  // the memory around one of ours being freed.
  const Unwatched unwatched;
  __tsan_mutex_destroy(mutex, 0);
}

// A ReleasableMutexLock is a pointer to its mutex.
WRAP(void, Release, (Mutex * *lock), "_ZN4absl7debian319ReleasableMutexLock7ReleaseEv") {
  Unlocking(*lock, 0, [&] { RealRelease(lock); });
}

WRAP(void, Wait, (CondVar * condition, Mutex* mutex),
     "_ZN4absl7debian37CondVar4WaitEPNS0_5MutexE") {
  Waiting(mutex, [&] { return RealWait(condition, mutex), true; });
}

WRAP(bool, WaitFor, (CondVar * condition, Mutex* mutex, Duration time),
     "_ZN4absl7debian37CondVar15WaitWithTimeoutEPNS0_5MutexENS0_8DurationE") {
  return Waiting(mutex, [&] { return RealWaitFor(condition, mutex, time); });
}

WRAP(bool, WaitUntil, (CondVar * condition, Mutex* mutex, absl::Time time),
     "_ZN4absl7debian37CondVar16WaitWithDeadlineEPNS0_5MutexENS0_4TimeE") {
  return Waiting(mutex, [&] { return RealWaitUntil(condition, mutex, time); });
}

WRAP(void, Notify, (Notification * event), "_ZN4absl7debian312Notification6NotifyEv") {
  __tsan_release(event);
  RealNotify(event);
}

WRAP(bool, AwaitFor, (Notification * event, Duration time),
     "_ZNK4absl7debian312Notification30WaitForNotificationWithTimeoutENS0_8DurationE") {
  const bool notified = RealAwaitFor(event, time);
  if (notified) __tsan_acquire(event);
  return notified;
}
