#include "server/protocols/open_inference/regions.h"

#include <algorithm>
#include <array>

#include "kernels/base/work_scope.h"

namespace sparseops::kserve {
namespace {

absl::Status InRegion(std::string_view name, const absl::Status& status) {
  return status.ok() ? status : Within(Cat("shared-memory region ", Quoted(name)), status);
}

absl::Status NotRegistered(std::string_view name) {
  return InRegion(name, absl::NotFoundError("it is not registered"));
}

absl::Status CheckInside(uint64_t offset, uint64_t bytes, const char* whole, uint64_t size) {
  if (offset <= size && bytes <= size - offset) return absl::OkStatus();
  return Invalid(bytes, " bytes at offset ", offset, " do not fit in ", whole, " ", size, " bytes");
}

}  // namespace

absl::Status Window::Read(void* out) const {
  return InRegion(region_, object_.Read(offset_, bytes_, out));
}

absl::Status Window::Write(const void* data, int64_t bytes) const {
  // A client that gives up a call may reuse the region for its next call, whose outputs this one
  // must not overwrite. So before each piece it checks that the call is still wanted, under a lock
  // that all writers of the object share.
  constexpr int64_t kPieceBytes = 256 << 10;
  static auto& mutexes = *new std::array<absl::Mutex, 64>;
  absl::Mutex& mutex = mutexes[object_.id().second % mutexes.size()];
  for (int64_t done = 0; done < bytes; done += kPieceBytes) {
    const absl::MutexLock lock(&mutex);
    RETURN_IF_ERROR(WorkScope::Check());
    RETURN_IF_ERROR(
        InRegion(region_, object_.Write(offset_ + done, std::min(kPieceBytes, bytes - done),
                                        static_cast<const char*>(data) + done)));
  }
  return absl::OkStatus();
}

absl::StatusOr<SharedObject> Regions::Region::Open() const {
  absl::StatusOr<SharedObject> opened = SharedObject::Open(wire.key());
  const bool gone = opened.ok() ? opened->id() != object : absl::IsNotFound(opened.status());
  if (gone) return absl::NotFoundError("its object has been unlinked");
  return opened;
}

absl::Status Regions::CheckClient(const CallContext& call) const {
  if (!allowed_) {
    return absl::UnimplementedError(
        "shared memory is off; start the server with --allow-shared-memory");
  }
  if (call.IsOnThisHost()) return absl::OkStatus();
  return absl::PermissionDeniedError(
      "shared memory is only for clients that connect over loopback or a Unix socket");
}

std::vector<Regions::RegionPtr> Regions::FindLive(const std::string& name) {
  std::vector<RegionPtr> found;
  {
    const absl::MutexLock lock(&mutex_);
    const auto [begin, end] =
        name.empty() ? std::pair(regions_.begin(), regions_.end()) : regions_.equal_range(name);
    for (auto entry = begin; entry != end; ++entry) found.push_back(entry->second);
  }
  std::erase_if(found, [this](const RegionPtr& region) {
    if (!absl::IsNotFound(region->Open().status())) return false;
    const absl::MutexLock lock(&mutex_);
    const auto entry = regions_.find(region->wire.name());
    if (entry != regions_.end() && entry->second == region) regions_.erase(entry);
    return true;
  });
  return found;
}

absl::Status Regions::Add(const RegionPtr& region) {
  const absl::MutexLock lock(&mutex_);
  const std::string& name = region->wire.name();
  if (regions_.contains(name)) return absl::AlreadyExistsError("it is already registered");
  if (regions_.size() >= kMaxRegions) {
    return absl::ResourceExhaustedError(
        Cat(kMaxRegions, " regions are registered, which is the limit"));
  }
  regions_.emplace(name, region);
  return absl::OkStatus();
}

absl::Status Regions::Register(const CallContext& call,
                               const inference::SharedMemoryRegion& wanted) {
  RETURN_IF_ERROR(CheckClient(call));
  const std::string& name = wanted.name();
  const auto add = [&]() -> absl::Status {
    if (name.empty() || name.size() > kMaxNameBytes) {
      return Invalid("its name must have 1 to ", kMaxNameBytes, " bytes");
    }
    ASSIGN_OR_RETURN(const SharedObject object, SharedObject::Open(wanted.key()));
    RETURN_IF_ERROR(
        CheckInside(wanted.offset(), wanted.byte_size(), "its object's", object.size()));
    const auto region = std::make_shared<Region>(Region{wanted, object.id()});
    region->wire.DiscardUnknownFields();
    absl::Status added = Add(region);
    if (added.ok()) return added;
    // The regions that are in the way may belong to clients that have died.
    FindLive(absl::IsAlreadyExists(added) ? name : "");
    return Add(region);
  };
  return InRegion(name, add());
}

absl::Status Regions::Unregister(const CallContext& call, const std::string& name) {
  if (!allowed_) return absl::OkStatus();  // clients tidy up whether or not they registered
  RETURN_IF_ERROR(CheckClient(call));
  const absl::MutexLock lock(&mutex_);
  if (name.empty()) regions_.clear();
  regions_.erase(name);
  return absl::OkStatus();
}

absl::StatusOr<inference::SystemSharedMemoryStatusResponse> Regions::Status(
    const CallContext& call, const std::string& name) {
  RETURN_IF_ERROR(CheckClient(call));
  inference::SystemSharedMemoryStatusResponse status;
  for (const RegionPtr& region : FindLive(name)) {
    (*status.mutable_regions())[region->wire.name()] = region->wire;
  }
  if (!name.empty() && status.regions().empty()) return NotRegistered(name);
  return status;
}

absl::StatusOr<Window> Regions::Open(const CallContext& call, const std::string& name,
                                     int64_t offset, int64_t bytes) const {
  RETURN_IF_ERROR(CheckClient(call));
  RegionPtr region;
  {
    const absl::MutexLock lock(&mutex_);
    const auto entry = regions_.find(name);
    if (entry == regions_.end()) return NotRegistered(name);
    region = entry->second;
  }
  RETURN_IF_ERROR(InRegion(name, CheckInside(offset, bytes, "its", region->wire.byte_size())));
  absl::StatusOr<SharedObject> object = region->Open();
  if (!object.ok()) return InRegion(name, object.status());
  const int64_t begin = static_cast<int64_t>(region->wire.offset()) + offset;
  if (begin + bytes > object->size()) {
    return InRegion(name, absl::FailedPreconditionError(
                              Cat("its object has shrunk to ", object->size(), " bytes")));
  }
  return Window(name, *std::move(object), begin, bytes);
}

}  // namespace sparseops::kserve
