# C programs written for Paddle Inference. They and the layer's own sources are built with AddressSanitizer, which also
# finds leaks, unless the whole build has sanitizers of its own.

if(NOT STRETTO_SANITIZE)
  add_compile_options(-O0 -g1 -fsanitize=address -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address)
endif()

add_library(paddle_c_checked OBJECT)
get_target_property(sources paddle_inference_c SOURCES)
target_sources(paddle_c_checked PRIVATE ${sources})
target_include_directories(paddle_c_checked PUBLIC ${PROJECT_SOURCE_DIR}/include/paddle PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(paddle_c_checked PUBLIC stretto fmt::fmt)
set_target_properties(paddle_c_checked PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

foreach(name IN ITEMS predictor_run mkldnn_config ownership)
  set(program paddle_c_${name})
  add_executable(${program} ${name}.c)
  set_target_properties(${program} PROPERTIES C_STANDARD 99 C_STANDARD_REQUIRED ON C_EXTENSIONS OFF)
  target_compile_options(${program} PRIVATE -Wpedantic)
  target_link_libraries(${program} PRIVATE paddle_c_checked)
  add_test(NAME ${program} COMMAND ${program} ${CMAKE_CURRENT_SOURCE_DIR}/fixtures/classifier)
  set_tests_properties(${program} PROPERTIES ENVIRONMENT ASAN_OPTIONS=detect_leaks=1)
endforeach()
