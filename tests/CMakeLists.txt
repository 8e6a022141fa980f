find_package(GTest REQUIRED)

# stretto_test(NAME libraries...): the GoogleTest program NAME_test, made of every source in the calling folder.
function(stretto_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_executable(${name}_test ${sources})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  # The time goes into the library, so optimising the tests would only slow the build.
  target_compile_options(${name}_test PRIVATE -O0 $<$<BOOL:${STRETTO_FUZZ}>:-fno-sanitize=fuzzer-no-link>)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
