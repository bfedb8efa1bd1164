sparseops_library(sparseops_load
  SOURCES
    bottleneck.cc cpu_use.cc histogram.cc keys.cc schedule.cc search.cc step.cc tables.cc
    traffic.cc workload.cc
  LINK sparseops_client_base Threads::Threads)
