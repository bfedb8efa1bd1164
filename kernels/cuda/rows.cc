#include "kernels/cuda/rows.h"

#include <bit>

#include "kernels/cuda/grid.h"

namespace sparseops::cuda {
namespace {

int LowestBit(uint64_t bits) { return 1 << std::countr_zero(bits | kWideBytes); }

}  // namespace

void AddRows(const RowList& rows, UploadList& uploads, DeviceRows* on_device) {
  on_device->layout = rows.layout();
  uploads.Add(rows.ids(), rows.size(), &on_device->ids);
}

void AddBags(const Bags& bags, UploadList& uploads, DeviceBags* on_device) {
  on_device->origin = bags.origin();
  on_device->size = bags.size();
  uploads.Add(bags.offsets().data(), bags.size() + 1, &on_device->offsets);
}

int Alignment(Strided layout, int64_t bytes) {
  return LowestBit(layout.base | layout.stride | bytes);
}

int Alignment(Strided layout, const RowList& rows, int64_t bytes) {
  if (layout.stride != 1 || rows.ids() == nullptr) return Alignment(layout, bytes);
  int64_t bits = layout.base | bytes;  // the ids are addresses
  for (int64_t address : std::span(rows.ids(), rows.size())) bits |= address;
  return LowestBit(bits);
}

}  // namespace sparseops::cuda
