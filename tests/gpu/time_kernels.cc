// Times sparseops's kernels for benchmark.py, which describes the input and output files. It prints
// the timings as JSON.
//
// Usage: time_kernels FOLDER TABLES ROWS DIM BATCH BAG REPEATS
#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "kernels/cuda/device.h"
#include "kernels/cuda/kernels.h"
#include "kernels/ops/step.h"

namespace sparseops {
namespace {

namespace fs = std::filesystem;

constexpr StepConstants<double> kAdagrad = {.lr = 0.1, .eps = 1e-3};

struct Workload {
  fs::path folder;
  int64_t tables, rows, dim, batch, bag, repeats;
};

absl::StatusOr<Tensor> Read(const fs::path& path, DType dtype) {
  const auto bytes = static_cast<int64_t>(fs::file_size(path));
  ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(dtype, {bytes / SizeOf(dtype)}));
  std::ifstream file(path, std::ios::binary);
  if (!file.read(static_cast<char*>(tensor.data()), bytes))
    return Invalid("cannot read ", path.c_str());
  return tensor;
}

absl::Status Write(const fs::path& path, const Tensor& tensor) {
  std::ofstream file(path, std::ios::binary);
  file.write(static_cast<const char*>(tensor.data()), tensor.bytes()).flush();
  return file ? absl::OkStatus() : Invalid("cannot write ", path.c_str());
}

// The median of the milliseconds that `run` reports, after one run to warm up.
absl::StatusOr<double> Median(int64_t repeats, absl::FunctionRef<absl::StatusOr<double>()> run) {
  RETURN_IF_ERROR(run().status());
  std::vector<double> times(repeats);
  for (double& time : times) {
    ASSIGN_OR_RETURN(time, run());
  }
  std::ranges::sort(times);
  return times[repeats / 2];
}

// Tables whose rows lie beside their accumulators, and the calls that a server makes on them.
class Model {
 public:
  Model(Device& device, Workload workload) : device_(device), w_(std::move(workload)) {}

  absl::Status Initialize() {
    ASSIGN_OR_RETURN(keys_, Read(w_.folder / "keys", DType::kInt64));
    ASSIGN_OR_RETURN(gradient_, Read(w_.folder / "gradient", DType::kFloat32));
    offsets_ = Offsets::Uniform(w_.batch, w_.bag);
    ASSIGN_OR_RETURN(memory_, device_.AllocateRows(w_.tables * w_.rows * 2 * row_bytes()));

    ASSIGN_OR_RETURN(const Tensor pattern, Read(w_.folder / "pattern", DType::kFloat32));
    const int64_t period = pattern.size() / w_.dim;
    ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, device_.Lease());
    ASSIGN_OR_RETURN(const Tensor on_device, stream->ToDevice(pattern));
    const RowList from = RowList::Consecutive(Strided::Over(on_device.data(), row_bytes()), period);
    const RowList to = RowList::Consecutive(Table(0), w_.tables * w_.rows);
    for (int64_t first = 0; first < to.size(); first += period) {
      const int64_t count = std::min(period, to.size() - first);
      RETURN_IF_ERROR(stream->Copy({from.Slice(0, count), to.Slice(first, count), row_bytes()}));
    }
    return stream->Finish();
  }

  absl::StatusOr<Tensor> Lookup() {
    ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, device_.Lease());
    ASSIGN_OR_RETURN(const Tensor out, stream->Allocate(DType::kFloat32, gradient_.shape()));
    ASSIGN_OR_RETURN(const std::vector<PoolJob> jobs, PoolJobs(out));
    RETURN_IF_ERROR(PoolRows(*stream, jobs));
    return stream->ToHost(out);
  }

  absl::Status Update() {
    ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, device_.Lease());
    ASSIGN_OR_RETURN(const Tensor gradient, stream->ToDevice(gradient_));
    ASSIGN_OR_RETURN(const std::vector<StepJob> jobs, StepJobs(gradient));
    RETURN_IF_ERROR(StepRows(*stream, jobs));
    return stream->Finish();
  }

  absl::StatusOr<cuda::Launches> PrepareLookup(cuda::Workspace& workspace) {
    ASSIGN_OR_RETURN(const Tensor out, workspace.Allocate(DType::kFloat32, gradient_.shape()));
    ASSIGN_OR_RETURN(const std::vector<PoolJob> jobs, PoolJobs(out));
    return cuda::PreparePool(jobs, workspace);
  }

  absl::StatusOr<cuda::Launches> PrepareUpdate(cuda::Workspace& workspace) {
    ASSIGN_OR_RETURN(const Tensor gradient, workspace.ToDevice(gradient_));
    ASSIGN_OR_RETURN(const std::vector<StepJob> jobs, StepJobs(gradient));
    return cuda::PrepareStep(jobs, workspace);
  }

 private:
  int64_t row_bytes() const { return w_.dim * SizeOf(DType::kFloat32); }

  Strided Table(int64_t table) const {
    return Strided::Over(memory_.get(), 2 * row_bytes()).Shifted(table * w_.rows * 2 * row_bytes());
  }
  Strided Columns(const Tensor& pooled, int64_t table) const {
    return Strided::Over(pooled.data(), w_.tables * row_bytes()).Shifted(table * row_bytes());
  }
  BagSet BagsOf(int64_t table) const {
    const int64_t count = w_.batch * w_.bag;
    return BagSet({keys_.span<const int64_t>().subspan(table * count, count), offsets_.bags()});
  }
  absl::StatusOr<RowList> Rows(int64_t table, std::span<const int64_t> keys) const {
    return RowList::Indexed(Table(table), w_.rows, {"keys"}, keys);
  }

  absl::StatusOr<std::vector<PoolJob>> PoolJobs(const Tensor& out) const {
    std::vector<PoolJob> jobs;
    for (int64_t table = 0; table < w_.tables; ++table) {
      const BagSet bags = BagsOf(table);
      ASSIGN_OR_RETURN(const RowList rows, Rows(table, bags.keys()));
      jobs.push_back(bags.Forward(rows, DType::kFloat32, w_.dim, Columns(out, table)));
    }
    return jobs;
  }

  // The jobs last until the next call.
  absl::StatusOr<std::vector<StepJob>> StepJobs(const Tensor& gradient) {
    std::vector<StepJob> jobs;
    groups_.clear();
    for (int64_t table = 0; table < w_.tables; ++table) {
      const BagSet bags = BagsOf(table);
      const BagGradients source = {&bags, Columns(gradient, table)};
      ASSIGN_OR_RETURN(GradientGroups collected, GradientGroups::Collect({&source, 1}));
      const GradientGroups& groups = groups_.emplace_back(std::move(collected));
      ASSIGN_OR_RETURN(const RowList rows, Rows(table, groups.keys()));
      jobs.push_back({.rows = rows,
                      .slots = {Table(table).Shifted(row_bytes())},
                      .dtype = DType::kFloat32,
                      .dim = w_.dim,
                      .groups = groups.groups(),
                      .gradients = groups.gradients(),
                      .rule = StepRule::kAdagrad,
                      .constants = kAdagrad});
    }
    return jobs;
  }

  Device& device_;
  const Workload w_;
  Memory memory_;
  Tensor keys_;
  Tensor gradient_;
  Offsets offsets_;
  std::vector<GradientGroups> groups_;
};

absl::StatusOr<double> TimeCall(int64_t repeats, absl::FunctionRef<absl::Status()> call) {
  return Median(repeats, [&]() -> absl::StatusOr<double> {
    const auto start = std::chrono::steady_clock::now();
    RETURN_IF_ERROR(call());
    const auto elapsed = std::chrono::steady_clock::now() - start;
    return std::chrono::duration<double, std::milli>(elapsed).count();
  });
}

// Times the launches alone, between two events on the stream of a separate workspace.
absl::StatusOr<double> TimeKernels(
    int64_t repeats, absl::FunctionRef<absl::StatusOr<cuda::Launches>(cuda::Workspace&)> prepare) {
  cuda::Context context(0, INT64_MAX);
  const auto check = [&](cudaError_t error) { return context.Require(error, "timing a kernel"); };
  RETURN_IF_ERROR(context.Enter());
  ASSIGN_OR_RETURN(cuda::Staging staging, cuda::Staging::Create(context, 1 << 20));
  cuda::Workspace workspace(context, std::move(staging), cuda::Arena(context, 0, true), [] {});
  ASSIGN_OR_RETURN(const cuda::Launches launches, prepare(workspace));
  ASSIGN_OR_RETURN(const cuda::EventHandle start, context.CreateEvent(cudaEventDefault));
  ASSIGN_OR_RETURN(const cuda::EventHandle end, context.CreateEvent(cudaEventDefault));
  return Median(repeats, [&]() -> absl::StatusOr<double> {
    RETURN_IF_ERROR(check(cudaEventRecord(start.get(), workspace.stream())));
    RETURN_IF_ERROR(workspace.Run(launches));
    RETURN_IF_ERROR(check(cudaEventRecord(end.get(), workspace.stream())));
    RETURN_IF_ERROR(check(cudaEventSynchronize(end.get())));
    float milliseconds = 0;
    RETURN_IF_ERROR(check(cudaEventElapsedTime(&milliseconds, start.get(), end.get())));
    return milliseconds;
  });
}

absl::StatusOr<double> PeakBytesPerSecond() {
  int kilohertz = 0;
  int bits = 0;
  cudaError_t error = cudaDeviceGetAttribute(&kilohertz, cudaDevAttrMemoryClockRate, 0);
  if (error == cudaSuccess)
    error = cudaDeviceGetAttribute(&bits, cudaDevAttrGlobalMemoryBusWidth, 0);
  if (error != cudaSuccess) return absl::InternalError(cuda::Describe(error));
  return 2 * 1e3 * kilohertz * bits / 8;  // two transfers a cycle
}

absl::Status Run(const Workload& workload) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Device> device, OpenCudaDevice({}));
  Model model(*device, workload);
  RETURN_IF_ERROR(model.Initialize());
  ASSIGN_OR_RETURN(const Tensor before, model.Lookup());
  RETURN_IF_ERROR(Write(workload.folder / "before", before));
  RETURN_IF_ERROR(model.Update());
  ASSIGN_OR_RETURN(const Tensor after, model.Lookup());
  RETURN_IF_ERROR(Write(workload.folder / "after", after));

  const int64_t repeats = workload.repeats;
  ASSIGN_OR_RETURN(const double lookup, TimeCall(repeats, [&] { return model.Lookup().status(); }));
  ASSIGN_OR_RETURN(const double update, TimeCall(repeats, [&] { return model.Update(); }));
  ASSIGN_OR_RETURN(const double lookup_kernel,
                   TimeKernels(repeats, std::bind_front(&Model::PrepareLookup, &model)));
  ASSIGN_OR_RETURN(const double update_kernel,
                   TimeKernels(repeats, std::bind_front(&Model::PrepareUpdate, &model)));
  ASSIGN_OR_RETURN(const double peak, PeakBytesPerSecond());
  std::cout << R"({"peak": )" << peak << R"(, "lookup": )" << lookup << R"(, "update": )" << update
            << R"(, "lookup_kernel": )" << lookup_kernel << R"(, "update_kernel": )"
            << update_kernel << "}\n";
  return absl::OkStatus();
}

}  // namespace
}  // namespace sparseops

int main(int argc, char** argv) {
  if (argc != 8) {
    std::cerr << "usage: time_kernels FOLDER TABLES ROWS DIM BATCH BAG REPEATS\n";
    return 2;
  }
  const auto number = [&](int i) { return std::stol(argv[i]); };
  const absl::Status status =
      sparseops::Run({argv[1], number(2), number(3), number(4), number(5), number(6), number(7)});
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
