// The regions of Triton's system shared memory extension.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "open_inference.pb.h"
#include "server/protocols/open_inference/shared_object.h"

namespace sparseops::kserve {

// Some bytes of a region, for the time of one call. Errors name the region.
class Window {
 public:
  int64_t bytes() const { return bytes_; }

  absl::Status Read(void* out) const;
  // To its front. `bytes` must fit. It writes nothing more once the call is interrupted.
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

// A region is only a note of where its bytes are, and each use opens the object anew. So a client
// that dies leaves no descriptor or pages held here, and unlinking an object ends its regions.
// Thread-safe.
class Regions {
 public:
  static constexpr size_t kMaxRegions = 16384;
  static constexpr size_t kMaxNameBytes = 255;

  explicit Regions(bool allowed) : allowed_(allowed) {}

  bool allowed() const { return allowed_; }

  // These refuse a caller on another host. An empty name stands for all regions.
  absl::Status Register(const inference::SharedMemoryRegion& wanted);
  absl::Status Unregister(const std::string& name);
  absl::StatusOr<inference::SystemSharedMemoryStatusResponse> Status(const std::string& name);
  // The window borrows `name`.
  absl::StatusOr<Window> Open(const std::string& name, int64_t offset, int64_t bytes) const;

 private:
  struct Region {
    inference::SharedMemoryRegion wire;
    SharedObject::Id object;

    // NOT_FOUND once the object that was registered has been unlinked.
    absl::StatusOr<SharedObject> Open() const;
  };
  using RegionPtr = std::shared_ptr<const Region>;

  absl::Status CheckCaller() const;
  // Those with `name`, after forgetting the ones whose object is gone.
  std::vector<RegionPtr> Live(const std::string& name);
  absl::Status Add(const RegionPtr& region);

  const bool allowed_;
  mutable std::mutex mutex_;  // never held over a system call
  std::map<std::string, RegionPtr> regions_;
};

}  // namespace sparseops::kserve
