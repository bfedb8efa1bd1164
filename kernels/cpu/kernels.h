// The CPU kernels. Each is defined in the file of its name, splits its job over `workers`, and
// returns when the job is done. The job structs in kernels/backend say what they compute.
#pragma once

#include <span>

#include "kernels/backend/device.h"

namespace sparseops::cpu {

void Copy(const CopyJob& job, Workers& workers);
void Map(const MapJob& job, Workers& workers);
void Pool(std::span<const PoolJob> jobs, Workers& workers);
void Step(std::span<const StepJob> jobs, Workers& workers);
void BagBackward(const BagBackwardJob& job, Workers& workers);
void Dequantize(const DequantizeJob& job, Workers& workers);
void Quantize(const QuantizeJob& job, Workers& workers);
void Reduce(const ReduceJob& job, Workers& workers);
void Splice(const SpliceJob& job, Workers& workers);
void TopK(const TopKJob& job, Workers& workers);

}  // namespace sparseops::cpu
