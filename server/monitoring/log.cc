#include "server/monitoring/log.h"

#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include "kernels/base/text.h"

#if __has_include(<absl/log/log_sink.h>)  // newer releases of gRPC and Protobuf log through it
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink_registry.h"
#else
#include <google/protobuf/stubs/logging.h>
#include <grpc/support/log.h>
#endif

namespace sparseops {
namespace {

// Formats an entry's message as one printable line, or as a JSON string on one line.
class MessageFormatter final : public spdlog::custom_flag_formatter {
 public:
  explicit MessageFormatter(LogFormat format) : format_(format) {}

  void format(const spdlog::details::log_msg& entry, const std::tm& /*time*/,
              spdlog::memory_buf_t& out) override {
    std::string text(entry.payload.begin(), entry.payload.end());
    if (format_ == LogFormat::kJson) {
      text = nlohmann::json(text).dump(-1, ' ', /*ensure_ascii=*/false,
                                       nlohmann::json::error_handler_t::replace);
    }
    text = Printable(text);
    out.append(text.data(), text.data() + text.size());
  }

  std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<MessageFormatter>(format_);
  }

 private:
  LogFormat format_;
};

void LogFromLibrary(std::string_view message) { spdlog::warn("{}", message); }

void CaptureLibraryLogs() {
#if __has_include(<absl/log/log_sink.h>)
  struct Sink final : absl::LogSink {
    void Send(const absl::LogEntry& entry) override { LogFromLibrary(entry.text_message()); }
  };
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfinity);
  absl::AddLogSink(new Sink);
#else
  gpr_set_log_function([](gpr_log_func_args* entry) { LogFromLibrary(entry->message); });
  google::protobuf::SetLogHandler([](google::protobuf::LogLevel, const char*, int,
                                     const std::string& message) { LogFromLibrary(message); });
#endif
}

}  // namespace

void SetUpLog(LogFormat format) {
  auto formatter = std::make_unique<spdlog::pattern_formatter>();
  formatter->add_flag<MessageFormatter>('*', format)
      .set_pattern(format == LogFormat::kJson
                       ? R"({"time":"%Y-%m-%dT%H:%M:%S.%e%z","level":"%l","message":%*})"
                       : "%Y-%m-%dT%H:%M:%S.%e%z %^%l%$ %*");
  spdlog::set_default_logger(spdlog::stderr_color_mt("sparseops"));
  spdlog::set_formatter(std::move(formatter));
  CaptureLibraryLogs();
}

}  // namespace sparseops
