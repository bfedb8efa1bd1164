#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

namespace sparseops::cuda {

// Lists host arrays that Workspace::Upload copies to the device together, as one block. It borrows
// the arrays, which must stay valid until then. It is used by one thread.
class UploadList {
 public:
  struct Item {
    const void* data;
    int64_t bytes;
    int64_t offset;  // of the array within the block
    std::function<void(const void*)> set_device_address;
  };

  // Adds an array, unless it is null or empty. Workspace::Upload sets `*on_device` to the array's
  // address on the device. It sets all such pointers before it reads any array, so they may
  // themselves be inside an array of the list.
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
