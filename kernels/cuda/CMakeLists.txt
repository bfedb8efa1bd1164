sparseops_library(sparseops_cuda SOURCES absent.cc LINK sparseops_backend)
