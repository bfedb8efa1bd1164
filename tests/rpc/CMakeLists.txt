sparseops_test(rpc_tests SOURCES queue_test.cc LINK sparseops_rpc)
