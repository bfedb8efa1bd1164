#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

namespace sparseops::cuda {

// Host arrays that travel to the device together, as one block.
class UploadList {
 public:
  struct Item {
    const void* data;
    int64_t bytes;
    int64_t offset;  // in the block
    std::function<void(const void*)> set_device_address;
  };

  // Workspace::Upload sets `*on_device` to where the array will be, before it reads any array. So
  // an array in the parcel may itself hold such pointers. A null or empty array is left out.
  template <typename T>
  void Add(const T* array, int64_t count, const T** on_device) {
    AddBytes(array, count * static_cast<int64_t>(sizeof(T)), on_device);
  }

  template <typename T>
  void AddBytes(const T* array, int64_t bytes, const T** on_device) {
    constexpr int64_t kAlignment = 16;
    *on_device = nullptr;
    if (array == nullptr || bytes == 0) return;
    const int64_t offset = (bytes_ + kAlignment - 1) / kAlignment * kAlignment;
    items_.push_back({array, bytes, offset, [on_device](const void* address) {
                        *on_device = static_cast<const T*>(address);
                      }});
    bytes_ = offset + bytes;
  }

  const std::vector<Item>& items() const { return items_; }
  int64_t bytes() const { return bytes_; }

 private:
  std::vector<Item> items_;
  int64_t bytes_ = 0;
};

}  // namespace sparseops::cuda
