// The regions of Triton's system shared memory extension.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "absl/synchronization/mutex.h"
#include "open_inference.pb.h"
#include "server/protocols/open_inference/shared_object.h"
#include "server/transport/call_context.h"

namespace sparseops::kserve {

// A range of bytes in a region, which one call holds open on its thread. Errors name the region.
class Window {
 public:
  int64_t bytes() const { return bytes_; }

  absl::Status Read(void* out) const;
  // Writes at the window's start, and `bytes` must fit. It stops once the call is interrupted.
  absl::Status Write(const void* data, int64_t bytes) const;

 private:
  friend class Regions;
  Window(std::string_view region, SharedObject object, int64_t offset, int64_t bytes)
      : region_(region), object_(std::move(object)), offset_(offset), bytes_(bytes) {}

  std::string_view region_;
  SharedObject object_;
  int64_t offset_;
  int64_t bytes_;
};

// The regions that clients have registered. Each is only a note of where its bytes are, and every
// use opens the object anew. So a client that dies leaves no descriptor or pages held here, and
// unlinking an object ends its regions. Thread-safe. A server has one for its whole life.
class Regions {
 public:
  static constexpr size_t kMaxRegions = 16384;
  static constexpr size_t kMaxNameBytes = 255;

  explicit Regions(bool allowed) : allowed_(allowed) {}

  // These all refuse a client on another host. To Unregister and Status, an empty name stands for
  // all regions.
  absl::Status Register(const CallContext& call, const inference::SharedMemoryRegion& wanted);
  absl::Status Unregister(const CallContext& call, const std::string& name);
  absl::StatusOr<inference::SystemSharedMemoryStatusResponse> Status(const CallContext& call,
                                                                     const std::string& name);
  // `name` must outlive the window.
  absl::StatusOr<Window> Open(const CallContext& call, const std::string& name, int64_t offset,
                              int64_t bytes) const;

 private:
  struct Region {
    inference::SharedMemoryRegion wire;
    SharedObject::Id object;

    // Returns NOT_FOUND once the object that was registered has been unlinked.
    absl::StatusOr<SharedObject> Open() const;
  };
  using RegionPtr = std::shared_ptr<const Region>;

  absl::Status CheckClient(const CallContext& call) const;
  // Returns the region with this name, or all for an empty name. Those whose object has been
  // unlinked are unregistered instead.
  std::vector<RegionPtr> FindLive(const std::string& name);
  absl::Status Add(const RegionPtr& region);

  const bool allowed_;
  mutable absl::Mutex mutex_;  // never held over a system call
  std::map<std::string, RegionPtr> regions_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sparseops::kserve
