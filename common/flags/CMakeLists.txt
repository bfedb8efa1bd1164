sparseops_library(sparseops_flags SOURCES flag.cc LINK sparseops_base CLI11::CLI11)
