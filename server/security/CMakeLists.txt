sparseops_library(sparseops_security
  SOURCES
    certificates.cc
    credentials.cc
    small_file.cc
    tls.cc
    tokens.cc
  LINK sparseops_base sparseops_static_grpc OpenSSL::SSL spdlog::spdlog)
