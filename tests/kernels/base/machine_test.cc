#include "kernels/base/machine.h"

#include <gtest/gtest.h>

#include <fstream>

namespace sparseops {
namespace {

class CgroupTest : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root_); }

  MachineShare After(const std::string& file, const std::string& text) {
    std::filesystem::create_directories((root_ / file).parent_path());
    std::ofstream(root_ / file) << text << "\n";
    return WithinCgroup({64, 1000}, root_, "/pods/one");
  }

  const std::filesystem::path root_ = testing::TempDir() + "cgroup" + std::to_string(getpid());
};

TEST_F(CgroupTest, AFractionOfACpuIsRoundedUp) {
  EXPECT_EQ(After("pods/one/cpu.max", "150000 100000").cpus, 2);
  EXPECT_EQ(After("pods/one/cpu.max", "50000 100000").cpus, 1);
  EXPECT_EQ(After("pods/one/cpu.max", "max 100000").cpus, 64);
}

TEST_F(CgroupTest, TheTightestParentCounts) {
  EXPECT_EQ(After("pods/one/memory.max", "max").memory, 1000);
  EXPECT_EQ(After("pods/memory.max", "700").memory, 700);
  EXPECT_EQ(After("memory.max", "800").memory, 700);
}

TEST_F(CgroupTest, Version1) {
  After("cpu/cpu.cfs_period_us", "100000");
  EXPECT_EQ(After("cpu/cpu.cfs_quota_us", "-1").cpus, 64);
  EXPECT_EQ(After("cpu/cpu.cfs_quota_us", "300000").cpus, 3);
  EXPECT_EQ(After("memory/memory.limit_in_bytes", "500").memory, 500);
}

}  // namespace
}  // namespace sparseops
