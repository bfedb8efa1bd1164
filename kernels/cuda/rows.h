// Host code that prepares a job's rows and bags for a kernel.
#pragma once

#include "kernels/core/offsets.h"
#include "kernels/core/row_list.h"
#include "kernels/cuda/device_rows.h"
#include "kernels/cuda/runtime/upload_list.h"

namespace sparseops::cuda {

// These add the host array to `uploads`. `*on_device` is complete once the list has been uploaded,
// and must not move until then.
void AddRows(const RowList& rows, UploadList& uploads, DeviceRows* on_device);
void AddBags(const Bags& bags, UploadList& uploads, DeviceBags* on_device);

// Returns the largest power of two, up to kWideBytes, that divides `bytes` and the address of every
// row.
int Alignment(Strided layout, int64_t bytes);
// The same, but only for the rows of `layout` that have the ids of `rows`.
int Alignment(Strided layout, const RowList& rows, int64_t bytes);
inline int Alignment(const RowList& rows, int64_t bytes) {
  return Alignment(rows.layout(), rows, bytes);
}

}  // namespace sparseops::cuda
