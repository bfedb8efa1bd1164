#include "server/engine_metrics.h"

#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <fstream>
#include <ratio>

#include "kernels/cuda/runtime/pool_stats.h"
#include "server/engine/engine.h"

namespace sparseops {
namespace {

// Only the largest tables are reported, which keeps the number of series bounded.
constexpr size_t kMaxReportedTables = 256;

void ReportTables(const std::vector<TablePtr>& tables, MetricWriter& out) {
  out.Gauge("tables", "Tables that are served", std::ssize(tables));
  // The sizes are copied, since they may change during the sort.
  std::vector<std::pair<int64_t, const Table*>> by_size;
  by_size.reserve(tables.size());
  for (const TablePtr& table : tables) by_size.emplace_back(table->counters().bytes, table.get());
  std::ranges::stable_sort(by_size, std::greater(), [](const auto& entry) { return entry.first; });
  by_size.resize(std::min(by_size.size(), kMaxReportedTables));
  for (const auto& [bytes, table] : by_size) {
    const MetricWriter::Label label = {"table", table->name()};
    const TableCounters& counters = table->counters();
    out.Gauge("table_rows", "Rows that a table holds", counters.size, label);
    out.Gauge("table_bytes", "Memory that a table holds", bytes, label);
    out.Gauge("table_version", "One more than its replacements", table->version(), label);
    out.Counter("table_steps_total", "Updates applied", counters.step, label);
    out.Counter("table_lookups_total", "Keys looked up", counters.lookups, label);
    out.Counter("table_misses_total", "Keys that had no row", counters.misses, label);
    out.Counter("table_evictions_total", "Rows evicted", counters.evictions, label);
  }
}

void ReportStreams(const StreamPoolStats& stats, MetricWriter& out) {
  out.Gauge("gpu_streams", "CUDA streams in the pool", stats.streams);
  out.Gauge("gpu_streams_in_use", "CUDA streams that calls hold", stats.in_use);
  out.Seconds("gpu_stream_wait_seconds_total", "Time spent waiting for a CUDA stream",
              stats.wait_nanoseconds);
}

void ReportStorage(const StorageStats& stats, MetricWriter& out) {
  out.Gauge("log_bytes", "The log on disk", stats.log_bytes);
  out.Counter("log_appended_bytes_total", "Bytes added to the log", stats.appended_bytes);
  out.Counter("log_syncs_total", "Syncs of the log", stats.syncs);
  out.Seconds("log_sync_seconds_total", "Time spent in syncs", stats.sync_nanoseconds);
  out.Gauge("snapshot_bytes", "The snapshots on disk", stats.snapshot_bytes);
  out.Counter("snapshots_total", "Snapshots written", stats.snapshots);
  out.Counter("snapshot_failures_total", "Snapshots that failed", stats.failed_snapshots);
  out.Seconds("snapshot_seconds_total", "Time spent on snapshots", stats.snapshot_nanoseconds);
  out.Gauge("storage_refuses_changes", "1 while the disk is full or has failed",
            stats.refuses_changes ? 1 : 0);
}

}  // namespace

void ReportEngine(const Engine& engine, MetricWriter& out) {
  ReportTables(engine.AllTables(), out);
  ReportStreams(stream_pool_stats, out);
  ReportStorage(engine.storage_stats(), out);
}

void ReportProcess(MetricWriter& out) {
  int64_t mapped = 0;
  int64_t resident = 0;
  if (std::ifstream("/proc/self/statm") >> mapped >> resident) {
    out.Gauge("resident_bytes", "The process's memory", resident * sysconf(_SC_PAGESIZE));
  }
  out.Seconds("cpu_seconds_total", "The process's CPU time",
              std::clock() * (std::nano::den / CLOCKS_PER_SEC));
}

}  // namespace sparseops
