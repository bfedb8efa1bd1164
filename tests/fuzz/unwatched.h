#pragma once

extern "C" void AnnotateIgnoreWritesBegin(const char* file, int line);  // and reads
extern "C" void AnnotateIgnoreWritesEnd(const char* file, int line);

// While it lives, ThreadSanitizer ignores this thread's reads and writes.
struct Unwatched {
  Unwatched() { AnnotateIgnoreWritesBegin(__FILE__, __LINE__); }
  ~Unwatched() { AnnotateIgnoreWritesEnd(__FILE__, __LINE__); }
};
