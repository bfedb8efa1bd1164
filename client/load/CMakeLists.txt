sparseops_library(sparseops_load
  SOURCES bottleneck.cc histogram.cc keys.cc schedule.cc search.cc step.cc tables.cc traffic.cc
    workload.cc
  LINK sparseops_client_base Threads::Threads)
