// $FUZZ_CORPUS is the folder for the seeds, and $FUZZ_SECONDS the CPU time after which to stop.
#include "tests/fuzz/fuzzer.h"

#include <spdlog/spdlog.h>

#include <csignal>
#include <cstring>
#include <ctime>
#include <fstream>
#include <iostream>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "tests/support/tensors.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t max_size);

namespace sparseops::fuzz {
namespace {

// Unlike a length before each part, it survives bytes being inserted and removed.
constexpr char kSeparator[] = "\xfe#\xfd#";

Parts Split(const char* data, size_t size) {
  return absl::StrSplit(absl::string_view(data, size), kSeparator, absl::SkipEmpty());
}

void MutateParts(Parts& parts, Random& random) {
  const auto any = [&] { return parts.begin() + random() % parts.size(); };
  switch (random() % 16) {
    case 0:
      parts.erase(any());
      return;
    case 1:
      parts.insert(any(), std::string(*any()));
      return;
    case 2:
      return std::iter_swap(any(), any());
    case 3:
    case 4:
    case 5:
    case 6:
      return MutateBytes(*any());
    default:
      return Mutate(*any(), random);
  }
}

size_t Join(const Parts& parts, char* out, size_t max_size) {
  return absl::StrJoin(parts, kSeparator).copy(out, max_size);
}

void UseTable(Engine& engine, const Table& table) {
  const std::string& name = table.name();
  const Tensor keys = Longs({0, 1, 2, 1});
  const api::Feature features[] = {{name}};
  const api::Batch batch = {features, keys, Longs({4})};
  const int64_t dim = table.layout().dim;
  const Buffer<float> ones(4 * dim, 1);
  const auto rows = [&](int64_t count) {
    return Tensor::View(DType::kFloat32, {count, dim}, ones.data());
  };
  engine.Lookup({batch}).IgnoreError();
  engine.Update({.batch = batch, .grads = {rows(1)}, .request_id = name}).IgnoreError();
  engine.Write({name, Longs({3, 40, 50, 60}), rows(4)}).IgnoreError();
  engine.Delete({name, keys}).IgnoreError();
  const std::string_view names[] = {name};
  absl::StatusOr<Export> cut = engine.BeginExport(names, TableCut::Content::kEverything);
  while (cut.ok() && cut->Next().value_or(std::nullopt)) continue;
}

}  // namespace

int64_t EdgeValue(Random& random) {
  if (OneIn(2, random)) return static_cast<int64_t>(random() % 20) - 2;
  constexpr int kPowers[] = {5, 6, 7, 8, 9, 12, 16, 24, 31, 32, 40, 53, 56, 61, 62, 63};
  const uint64_t value = (uint64_t{1} << Pick(kPowers, random)) + random() % 3 - 1;
  return static_cast<int64_t>(OneIn(8, random) ? -value : value);
}

void MutateWord(std::span<char> bytes, Random& random) {
  uint64_t word = 0;
  if (bytes.size() < sizeof(word)) return;
  // Counts and sizes tend to come first.
  const size_t words = std::min<size_t>(bytes.size() / sizeof(word), OneIn(2, random) ? 32 : -1);
  char* const place = bytes.data() + random() % words * sizeof(word);
  std::memcpy(&word, place, sizeof(word));
  word = OneIn(4, random) ? word + random() % 17 - 8 : EdgeValue(random);
  std::memcpy(place, &word, sizeof(word));
}

void MutateBytes(std::string& bytes) {
  const size_t size = bytes.size();
  bytes.resize(size + 32);
  bytes.resize(LLVMFuzzerMutate(bytes.data(), size, bytes.size()));
}

absl::StatusOr<std::unique_ptr<Engine>> OpenEngine(const std::shared_ptr<FaultyDisk>& disk,
                                                   Shard shard) {
  EngineOptions options = {
      .memory_limit = 2 << 20, .max_message_bytes = 64 << 10, .device = {"cpu"}, .shard = shard};
  if (disk) options.data_dir = "disk";
  options.lock_directory = [&](const std::string& /*path*/) { return disk; };
  return Engine::Open(options);
}

void UseTables(Engine& engine) {
  for (const TablePtr& table : engine.AllTables()) UseTable(engine, *table);
}

void Require(const absl::Status& status) {
  if (status.ok()) return;
  std::cerr << "ERROR: " << status << "\n";
  std::abort();
}

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  spdlog::set_level(spdlog::level::off);
  const std::vector<Parts> seeds = Seeds();
  const char* corpus = std::getenv("FUZZ_CORPUS");
  std::string refused;
  for (size_t i = 0; corpus != nullptr && i < seeds.size(); ++i) {
    if (const absl::Status status = Run(seeds[i]); !status.ok()) {
      refused += Cat("\nseed ", i, ": ", status.message());
    }
    std::ofstream(Cat(corpus, "/seed-", i)) << absl::StrJoin(seeds[i], kSeparator);
  }
  if (!refused.empty()) Require(absl::InternalError(refused));
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  // libFuzzer's own limit is on the wall clock, which says little on a busy machine.
  static const char* const seconds = std::getenv("FUZZ_SECONDS");
  if (seconds != nullptr && std::clock() / CLOCKS_PER_SEC >= std::atol(seconds)) raise(SIGUSR1);
  if (const Parts parts = Split(data, size); !parts.empty()) Run(parts).IgnoreError();
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t max_size, unsigned seed) {
  Parts parts = Split(data, size);
  if (parts.empty()) return LLVMFuzzerMutate(data, size, max_size);
  Random random(seed);
  MutateParts(parts, random);
  return Join(parts, data, max_size);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const char* data, size_t size, const char* other_data,
                                            size_t other_size, char* out, size_t max_size,
                                            unsigned seed) {
  Parts parts = Split(data, size);
  const Parts other = Split(other_data, other_size);
  Random random(seed);
  // libFuzzer would spend half of its time on this, and tries another mutation after a 0.
  if (other.empty() || !OneIn(8, random)) return 0;
  parts.insert(parts.begin() + random() % (parts.size() + 1), Pick(other, random));
  return Join(parts, out, max_size);
}
// NOLINTEND(readability-identifier-naming)

}  // namespace sparseops::fuzz
