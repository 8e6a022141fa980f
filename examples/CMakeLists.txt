# Builds the C and C++ examples against an installed Stretto: cmake -S examples -B BUILD -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.25)
project(StrettoExamples LANGUAGES C CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(Stretto 0.1 REQUIRED)
endif()

add_executable(embed_c embed.c)
target_link_libraries(embed_c PRIVATE Stretto::stretto)

add_executable(embed_cpp embed.cc)
target_compile_features(embed_cpp PRIVATE cxx_std_20)
target_link_libraries(embed_cpp PRIVATE Stretto::stretto)

enable_testing()
add_test(NAME example_c COMMAND embed_c ${PROJECT_SOURCE_DIR}/demo/shapes.onnx)
add_test(NAME example_cpp COMMAND embed_cpp ${PROJECT_SOURCE_DIR}/demo/shapes.onnx)
set_tests_properties(example_c PROPERTIES PASS_REGULAR_EXPRESSION "^square\n$")
set_tests_properties(example_cpp PROPERTIES PASS_REGULAR_EXPRESSION "^circle\n$")
