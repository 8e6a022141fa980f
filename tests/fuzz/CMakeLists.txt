# The fuzz targets: a test that replays their findings, and with STRETTO_FUZZ a program that looks for more.

if(NOT TARGET stretto_cli)
  return()
endif()

stretto_test(fuzz stretto_cli_files)
target_compile_definitions(fuzz_test PRIVATE STRETTO_TESTS="${PROJECT_SOURCE_DIR}/tests")

# Other builds compile the entry points too, so that they are kept in step and linted.
add_library(stretto_fuzz_entry_points OBJECT libfuzzer/entry_points.cc)
target_include_directories(stretto_fuzz_entry_points PUBLIC ${PROJECT_SOURCE_DIR}/tests)

if(STRETTO_FUZZ)
  add_executable(stretto_fuzz bundle.cc targets.cc)
  target_link_libraries(stretto_fuzz PRIVATE stretto_fuzz_entry_points stretto_cli_files)
  target_link_options(stretto_fuzz PRIVATE -fsanitize=fuzzer)
  set_target_properties(stretto_fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endif()
