// Debian's gRPC is not built for ThreadSanitizer, and hands work between threads without locks.
// These wrappers tell the sanitizer that an event of the completion queue comes after the start and
// the end of its operation. They also hide gRPC's inner work, of which the sanitizer would see only
// the calls of the C library, and so report false races.
#include <grpc/grpc.h>
#include <sanitizer/tsan_interface.h>

#include "tests/fuzz/unwatched.h"
#include "tests/fuzz/wrap.h"

WRAP(bool, Begin, (void* queue, void* tag), "_Z16grpc_cq_begin_opP21grpc_completion_queuePv") {
  __tsan_release(tag);
  return RealBegin(queue, tag);
}

WRAP(void, End,
     (void* queue, void* tag, void* error, void* done, void* argument, void* storage,
      bool internal),
     "_Z14grpc_cq_end_opP21grpc_completion_queuePvN4absl7debian36StatusEPFvS1_P18grpc_cq_"
     "completionES1_S6_b") {
  __tsan_release(tag);
  RealEnd(queue, tag, error, done, argument, storage, internal);
}

WRAP(grpc_event, Next, (void* queue, gpr_timespec deadline, void* reserved),
     "grpc_completion_queue_next") {
  const Unwatched unwatched;
  const grpc_event event = RealNext(queue, deadline, reserved);
  if (event.type == GRPC_OP_COMPLETE) __tsan_acquire(event.tag);
  return event;
}

WRAP(grpc_call_error, Start, (void* call, void* ops, size_t count, void* tag, void* reserved),
     "grpc_call_start_batch") {
  const Unwatched unwatched;
  return RealStart(call, ops, count, tag, reserved);
}

WRAP(void, Unref, (void* call), "grpc_call_unref") {
  const Unwatched unwatched;
  RealUnref(call);
}

// This runs gRPC's deferred work, on any thread.
WRAP(bool, Flush, (void* context), "_ZN9grpc_core7ExecCtx5FlushEv") {
  const Unwatched unwatched;
  return RealFlush(context);
}

// Two calls' messages may share one block, whose count of references the sanitizer cannot see.
WRAP(void, DestroyBuffer, (void* buffer), "grpc_byte_buffer_destroy") {
  const Unwatched unwatched;
  RealDestroyBuffer(buffer);
}

// Nor can it see the count by which the last of gRPC's own threads frees their pool.
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_suppressions() {
  return "race:grpc_event_engine::experimental::ThreadPool::StartThread";
}
