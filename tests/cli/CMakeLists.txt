sparseops_test(load_tests SOURCES load_test.cc LINK sparseops_load)
