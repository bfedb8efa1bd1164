// Tells ThreadSanitizer that an event of gRPC's completion queue follows the start and the end of
// its operation. Debian's gRPC is not built for it, and hands events over without a lock.
#include <grpc/grpc.h>
#include <sanitizer/tsan_interface.h>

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
  const grpc_event event = RealNext(queue, deadline, reserved);
  if (event.type == GRPC_OP_COMPLETE) __tsan_acquire(event.tag);
  return event;
}
