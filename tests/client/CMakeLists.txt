sparseops_test(client_tests SOURCES cpp/client_test.cc LINK sparseops_client)
target_compile_definitions(client_tests PRIVATE SERVER_PROGRAM="$<TARGET_FILE:sparseops-server>")
add_dependencies(client_tests sparseops-server)

sparseops_test(load_tests SOURCES load/load_test.cc LINK sparseops_load)
