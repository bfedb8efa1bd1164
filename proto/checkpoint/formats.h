// The header parsers behind OpenCheckpoint, each in the file of its format.
#pragma once

#include "proto/checkpoint/checkpoint.h"

namespace sparseops {

absl::StatusOr<Checkpoint> OpenNpy(const std::shared_ptr<const InputFile>& file);
absl::StatusOr<Checkpoint> OpenSafetensors(const std::shared_ptr<const InputFile>& file);
absl::StatusOr<Checkpoint> OpenSafetensorsIndex(const InputFile& file);

}  // namespace sparseops
