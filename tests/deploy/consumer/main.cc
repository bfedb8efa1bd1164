// Usage: consumer ADDRESS [--tune]. A program outside the source tree that uses the installed
// client. It runs the manual's C++ fragments, which test_install.py writes to the .inc files, and
// then shows what the client has done to its process.
#include <malloc.h>

#include <iostream>

#include "absl/synchronization/mutex.h"
#include "sparseops/client.h"
#include "sparseops/status_macros.h"

using namespace sparseops;
using namespace sparseops::client;

namespace {

void Train(const Outputs& outputs) { std::cout << "trained on " << outputs.tensors.size() << '\n'; }

absl::Status RunFragments(const std::string& address) {
  ASSIGN_OR_RETURN(const Client client, Client::Connect(address));
  std::vector<float> rows(12);
  for (int i = 0; i < 12; ++i) rows[i] = static_cast<float>(i + 1);
  for (const char* table : {"items", "users"}) {
    RETURN_IF_ERROR(
        client.ImportTable(table, Matrix::RowMajor(rows.data(), 12, 1), {.replace = true})
            .status());
  }

  const Tensor user = Tensor::Of<int64_t>({1});
  const Tensor ids = Tensor::Of<int64_t>({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11});
#include "program.inc"
  std::cout << "best score " << outputs.tensors[0].span<float>()[0] << '\n';

  const Feature features[] = {{"users"}};
  const Batch batch = {features, user};
  Outputs current;
#include "async.inc"
  std::cout << "next row " << current.tensors[0].span<float>()[0] << '\n';
  return absl::OkStatus();
}

// By default glibc gives a block of this size a mapping of its own.
bool MapsLargeBlocks() {
  const size_t before = mallinfo2().hblks;
  void* volatile block = malloc(8 << 20);
  const bool mapped = mallinfo2().hblks > before;
  free(block);
  return mapped;
}

// If Abseil's detector is on, it reports this on stderr.
void TakeLocksInBothOrders() {
  absl::Mutex mutexes[2];
  for (const int first : {0, 1}) {
    const absl::MutexLock outer(&mutexes[first]);
    const absl::MutexLock inner(&mutexes[1 - first]);
  }
}

}  // namespace

int main(int argc, char** argv) {
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kReport);
  if (argc > 2) TuneProcess();
  const absl::Status status = RunFragments(argv[1]);
  if (!status.ok()) std::cerr << status << '\n';
  if (MapsLargeBlocks()) std::cout << "large blocks are mapped\n";
  TakeLocksInBothOrders();
  return status.ok() ? 0 : 1;
}
