#include "server/protocols/open_inference/regions.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

namespace sparseops::kserve {
namespace {

class EmptyObject {
 public:
  explicit EmptyObject(const char* name) : key_(Cat("/sparseops-test-", getpid(), "-", name)) {
    const Descriptor created(shm_open(key_.c_str(), O_CREAT | O_RDWR, 0600));
  }
  ~EmptyObject() { shm_unlink(key_.c_str()); }

  inference::SharedMemoryRegion Region(const std::string& name) const {
    inference::SharedMemoryRegion region;
    region.set_name(name);
    region.set_key(key_);
    return region;
  }

 private:
  const std::string key_;
};

TEST(Regions, OnlyLiveOnesCountTowardTheLimit) {
  const CallContext call = {.peer = [] { return "unix:"; }};
  Regions regions(/*allowed=*/true);
  const EmptyObject lasting("lasting");
  {
    const EmptyObject passing("passing");
    for (size_t i = 0; i < Regions::kMaxRegions; ++i) {
      ASSERT_TRUE(regions.Register(call, passing.Region(Cat(i))).ok());
    }
    EXPECT_TRUE(absl::IsResourceExhausted(regions.Register(call, lasting.Region("more"))));
  }
  EXPECT_TRUE(regions.Register(call, lasting.Region("more")).ok());
  EXPECT_EQ(regions.Status(call, "")->regions_size(), 1);
}

TEST(Regions, RefuseCallersOnOtherHosts) {
  Regions regions(/*allowed=*/true);
  for (const char* peer : {"ipv4:192.0.2.127:1", "ipv4:12.7.0.1:1", "ipv6:%5B::12%5D:1",
                           "ipv6:%5B2001:db8::1%5D:1", "unknown", ""}) {
    SCOPED_TRACE(peer);
    const CallContext call = {.peer = [peer] { return peer; }};
    EXPECT_TRUE(absl::IsPermissionDenied(regions.Register(call, {})));
    EXPECT_TRUE(absl::IsPermissionDenied(regions.Unregister(call, "")));
    EXPECT_TRUE(absl::IsPermissionDenied(regions.Status(call, "").status()));
    EXPECT_TRUE(absl::IsPermissionDenied(regions.Open(call, "region", 0, 0).status()));
  }
  const CallContext call = {.peer = [] { return "ipv4:127.0.0.1:1"; }};
  EXPECT_TRUE(regions.Status(call, "").ok());
}

}  // namespace
}  // namespace sparseops::kserve
