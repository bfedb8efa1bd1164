#pragma once

#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "client/cpp/types.h"

namespace sparseops::client {

// The specs of tables as they were last seen, one for each feature. Thread-safe.
class SpecCache {
 public:
  void Remember(std::span<const Feature> features, std::span<const TableSpec> specs) {
    constexpr size_t kMaxTables = 1 << 16;
    const std::lock_guard lock(mutex_);
    if (specs_.size() > kMaxTables) specs_.clear();  // names of dropped tables pile up
    for (size_t f = 0; f < features.size(); ++f) {
      specs_[features[f].table] = specs[f];
    }
  }

  std::optional<std::vector<TableSpec>> Recall(std::span<const Feature> features) {
    std::vector<TableSpec> specs;
    specs.reserve(features.size());
    const std::lock_guard lock(mutex_);
    for (const Feature& feature : features) {
      const auto found = specs_.find(feature.table);
      if (found == specs_.end()) return std::nullopt;
      specs.push_back(found->second);
    }
    return specs;
  }

 private:
  std::mutex mutex_;
  std::unordered_map<std::string, TableSpec> specs_;
};

}  // namespace sparseops::client
