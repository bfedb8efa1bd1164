#include "tests/support/faulty_disk.h"

#include <algorithm>

namespace sparseops {

class FaultyDisk::OpenFile final : public File {
 public:
  OpenFile(FaultyDisk& disk, std::string name)
      : disk_(disk), name_(std::move(name)), node_(disk.names_.at(name_)) {}

  absl::StatusOr<int64_t> Size() const override { return node_->data.size(); }

  absl::Status Read(int64_t offset, std::span<std::byte> out) const override {
    if (offset + out.size() > node_->data.size()) return absl::InternalError("read past the end");
    node_->data.copy(reinterpret_cast<char*>(out.data()), out.size(), offset);
    return absl::OkStatus();
  }

  absl::Status Write(int64_t offset, std::span<const sparseops::Bytes> pieces) override {
    if (disk_.before_write) disk_.before_write(name_);
    std::string text;
    for (const auto piece : pieces) {
      text.append(reinterpret_cast<const char*>(piece.data()), piece.size());
    }
    const std::lock_guard lock(disk_.mutex_);
    absl::Status status = disk_.Operate();
    // A failure cuts a write short only where the file grows.
    const bool appends = offset + text.size() > node_->data.size();
    if (!status.ok()) text.resize(appends ? text.size() / 2 : 0);
    node_->data.resize(std::max(node_->data.size(), offset + text.size()));
    node_->data.replace(offset, text.size(), text);
    return status;
  }

  absl::Status Sync() override {
    if (disk_.before_sync) disk_.before_sync();
    const std::lock_guard lock(disk_.mutex_);
    RETURN_IF_ERROR(disk_.Operate());
    node_->synced = node_->data;
    return absl::OkStatus();
  }

 private:
  FaultyDisk& disk_;
  const std::string name_;
  const std::shared_ptr<Node> node_;
};

absl::Status FaultyDisk::Operate() {
  const int64_t operation = operations_++;
  if (operation < first_ || operation > last_) return absl::OkStatus();
  return absl::ResourceExhaustedError("the disk failed");
}

std::shared_ptr<FaultyDisk> FaultyDisk::AfterPowerLoss(std::mt19937& random, double chance) const {
  constexpr size_t kSector = 512;
  std::bernoulli_distribution survives(chance);
  const std::lock_guard lock(mutex_);
  Names names;
  for (const auto& [name, node] : synced_names_) {
    if (names_.contains(name) || !survives(random)) names[name] = node;
  }
  for (const auto& [name, node] : names_) {
    if (survives(random)) names[name] = node;
  }
  auto disk = std::make_shared<FaultyDisk>();
  for (const auto& [name, node] : names) {
    std::string data = node->synced;
    for (size_t at = 0; at < node->data.size(); at += kSector) {
      if (!survives(random)) continue;
      const std::string sector = node->data.substr(at, kSector);
      data.resize(std::max(data.size(), at + sector.size()));
      data.replace(at, sector.size(), sector);
    }
    disk->names_[name] = std::make_shared<Node>(Node{data, data});
  }
  disk->synced_names_ = disk->names_;
  return disk;
}

std::shared_ptr<FaultyDisk> FaultyDisk::Copy() const {
  const std::lock_guard lock(mutex_);
  auto disk = std::make_shared<FaultyDisk>();
  std::map<const Node*, std::shared_ptr<Node>> copies;
  for (const auto& [from, to] :
       {std::pair(&names_, &disk->names_), std::pair(&synced_names_, &disk->synced_names_)}) {
    for (const auto& [name, node] : *from) {
      (*to)[name] = copies.try_emplace(node.get(), std::make_shared<Node>(*node)).first->second;
    }
  }
  return disk;
}

int64_t FaultyDisk::Bytes() const {
  const std::lock_guard lock(mutex_);
  int64_t bytes = 0;
  for (const auto& [name, node] : names_) bytes += std::ssize(node->data);
  return bytes;
}

absl::StatusOr<std::vector<std::string>> FaultyDisk::List() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> names;
  for (const auto& [name, node] : names_) names.push_back(name);
  return names;
}

bool FaultyDisk::Has(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  return names_.contains(name);
}

absl::StatusOr<std::unique_ptr<File>> FaultyDisk::Open(const std::string& name) {
  const std::lock_guard lock(mutex_);
  if (!names_.contains(name)) return absl::FailedPreconditionError(PathOf(name) + " is missing");
  names_[name]->synced = names_[name]->data;
  return std::make_unique<OpenFile>(*this, name);
}

absl::StatusOr<std::unique_ptr<File>> FaultyDisk::Create(const std::string& name) {
  const std::lock_guard lock(mutex_);
  RETURN_IF_ERROR(Operate());
  names_[name] = std::make_shared<Node>();
  return std::make_unique<OpenFile>(*this, name);
}

absl::Status FaultyDisk::Rename(const std::string& from, const std::string& to) {
  const std::lock_guard lock(mutex_);
  RETURN_IF_ERROR(Operate());
  names_[to] = names_.extract(from).mapped();
  return absl::OkStatus();
}

absl::Status FaultyDisk::Remove(const std::string& name) {
  const std::lock_guard lock(mutex_);
  RETURN_IF_ERROR(Operate());
  names_.erase(name);
  return absl::OkStatus();
}

absl::Status FaultyDisk::Sync() {
  const std::lock_guard lock(mutex_);
  RETURN_IF_ERROR(Operate());
  synced_names_ = names_;
  return absl::OkStatus();
}

absl::Status FaultyDisk::SyncAll() {
  RETURN_IF_ERROR(Sync());
  const std::lock_guard lock(mutex_);
  for (const auto& [name, node] : names_) node->synced = node->data;
  return absl::OkStatus();
}

}  // namespace sparseops
