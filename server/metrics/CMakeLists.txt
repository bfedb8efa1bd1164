sparseops_library(sparseops_metrics
  SOURCES http.cc log.cc metrics.cc reports.cc
  LINK sparseops_engine sparseops_static_grpc prometheus-cpp::core
    nlohmann_json::nlohmann_json)
set_source_files_properties(log.cc PROPERTIES COMPILE_OPTIONS -O0)  # slow to optimise
