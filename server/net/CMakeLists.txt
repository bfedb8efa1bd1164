sparseops_library(sparseops_net SOURCES acceptor.cc address.cc listener.cc
  LINK sparseops_wire spdlog::spdlog)
