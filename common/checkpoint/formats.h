// The header parsers behind OpenCheckpoint, each in the file of its format.
#pragma once

#include "common/checkpoint/checkpoint.h"

namespace sparseops {

// In the order of kDTypes.
inline constexpr std::string_view kSafetensorsTypes[] = {"BOOL", "U8",   "I32", "I64",
                                                         "F16",  "BF16", "F32", "F64"};

inline constexpr int64_t kMaxSafetensorsHeaderBytes = 100'000'000;  // the format's own limit

enum class Format : uint8_t { kNpy, kSafetensors, kSafetensorsIndex, kVectors };

// From the file's first bytes. The error for another known format says which it is. Any other file
// may be ids and vectors, which have no mark of their own.
absl::StatusOr<Format> FormatOf(const InputFile& file);

absl::StatusOr<Checkpoint> OpenNpy(const std::shared_ptr<const InputFile>& file);
absl::StatusOr<Checkpoint> OpenSafetensors(const std::shared_ptr<const InputFile>& file);
absl::StatusOr<Checkpoint> OpenSafetensorsIndex(const InputFile& file);

}  // namespace sparseops
