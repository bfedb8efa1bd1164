sparseops_library(sparseops_monitoring
  SOURCES http.cc log.cc metrics.cc probes.cc
  LINK sparseops_net sparseops_static_grpc prometheus-cpp::core
    nlohmann_json::nlohmann_json)
