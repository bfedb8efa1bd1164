add_executable(sparseops_cli
  files.cc
  global_flags.cc
  json.cc
  load_command.cc
  load_flags.cc
  load_html.cc
  load_json.cc
  load_plot.cc
  load_report.cc
  lookup_command.cc
  main.cc
  op_commands.cc
  parser.cc
  table_commands.cc
  table_flags.cc
  table_text.cc
  tensor_text.cc
  terminal.cc
  text.cc
  transfer_commands.cc)
set_target_properties(sparseops_cli PROPERTIES OUTPUT_NAME sparseops)
# With glibc's allocator a load test would fault each large reply's pages in afresh.
target_link_libraries(sparseops_cli
  PRIVATE mimalloc sparseops_load sparseops_static_grpc sparseops_flags absl::str_format absl::time)
target_compile_definitions(sparseops_cli PRIVATE SPARSEOPS_VERSION="${PROJECT_VERSION}")
