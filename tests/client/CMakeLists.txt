sparseops_test(client_tests SOURCES client_test.cc LINK sparseops_client)
target_compile_definitions(client_tests PRIVATE SERVER_PROGRAM="$<TARGET_FILE:sparseops-server>")
add_dependencies(client_tests sparseops-server)
