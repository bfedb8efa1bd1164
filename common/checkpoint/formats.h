// Detects a file's format, and parses the header of each format. This is private to the folder.
#pragma once

#include "common/checkpoint/checkpoint.h"

namespace sparseops {

// The names that safetensors gives to our dtypes, in the order of kDTypes.
inline constexpr std::string_view kSafetensorsTypes[] = {"BOOL", "U8",   "I32", "I64",
                                                         "F16",  "BF16", "F32", "F64"};

inline constexpr int64_t kMaxSafetensorsHeaderBytes = 100'000'000;  // the format's own limit

enum class Format : uint8_t { kNpy, kSafetensors, kSafetensorsIndex, kVectors };

// Detects the format from the file's first bytes. For a known format that cannot be read here, the
// error says what the file is. Files of ids and vectors have no magic string, so anything that is
// not recognized is taken for one.
absl::StatusOr<Format> FormatOf(const InputFile& file);

absl::StatusOr<Checkpoint> OpenNpy(const std::shared_ptr<const InputFile>& file);
absl::StatusOr<Checkpoint> OpenSafetensors(const std::shared_ptr<const InputFile>& file);
absl::StatusOr<Checkpoint> OpenSafetensorsIndex(const InputFile& file);

}  // namespace sparseops
