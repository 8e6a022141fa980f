# Compiler settings that every target shares, and the function that declares one of the library's parts.

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# The kernels are vectorised and unrolled by hand, so -O3 would only lengthen the build.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

include(GNUInstallDirs)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_program(STRETTO_CCACHE ccache)
if(STRETTO_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Relative paths let checkouts in different folders share the cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${STRETTO_CCACHE})
endif()

# Attribute structs are made with designated initialisers that leave defaults out.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 reports these inside std::string, std::vector and std::variant, where nothing is wrong.
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-restrict> $<$<COMPILE_LANGUAGE:CXX>:-Wno-maybe-uninitialized>)
endif()
if(STRETTO_WERROR)
  add_compile_options(-Werror)
endif()
if(STRETTO_SANITIZE)
  # Optimising instrumented code takes longer than the tests would gain.
  add_compile_options(-O0 -fsanitize=${STRETTO_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${STRETTO_SANITIZE})
  # Clang puts the sanitizers' code in the program, and would leave out of a C program what the C++ library needs.
  add_link_options("$<$<LINK_LANG_AND_ID:C,Clang>:-fsanitize-link-c++-runtime;-lstdc++>")
else()
  # A shared object must find every symbol when it is linked. A sanitizer's may come from the program that loads it.
  set(STRETTO_SELF_CONTAINED LINKER:-z,defs)
endif()
if(STRETTO_FUZZ)
  # Here speed is the number of inputs tried. The assertions see an index that is past a vector's end but in its memory.
  add_compile_options(-O1 -gline-tables-only -fsanitize=fuzzer-no-link)
  add_link_options(-fsanitize=fuzzer-no-link)
  add_compile_definitions(FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION _GLIBCXX_ASSERTIONS)
endif()

# stretto_part(NAME [USES targets...] [PRIVATE targets...]): the static library stretto_NAME, made of every source in
# the calling folder and below.
function(stretto_part name)
  cmake_parse_arguments(PARSE_ARGV 1 part "" "" "USES;PRIVATE")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  add_library(stretto_${name} STATIC ${sources})
  target_include_directories(stretto_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(stretto_${name} PUBLIC ${part_USES} PRIVATE ${part_PRIVATE})
endfunction()

# stretto_companion(TARGET): a module or program that the library opens at run time, and so must lie beside it.
function(stretto_companion target)
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                                             RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  set_property(GLOBAL APPEND PROPERTY STRETTO_COMPANIONS ${target})
  if(SKBUILD)
    install(TARGETS ${target} DESTINATION stretto COMPONENT python)
  else()
    install(TARGETS ${target} DESTINATION ${CMAKE_INSTALL_LIBDIR})
  endif()
  if(STRETTO_BUILD_TESTS)
    # A test program holds the library's code itself, and so looks beside itself.
    add_custom_command(TARGET ${target} POST_BUILD
                       COMMAND ${CMAKE_COMMAND} -E create_symlink ../$<TARGET_FILE_NAME:${target}>
                               ${PROJECT_BINARY_DIR}/tests/$<TARGET_FILE_NAME:${target}>)
  endif()
endfunction()

# stretto_gpu_module(NAME libraries...): libstretto_NAME.so, made of every source in the calling folder. The static
# library stretto_NAME holds the same code, for tests.
function(stretto_gpu_module name)
  stretto_part(${name} USES stretto_runtime ${ARGN})
  target_compile_definitions(stretto_${name} PRIVATE STRETTO_VERSION="${PROJECT_VERSION}")
  add_library(stretto_${name}_module MODULE $<TARGET_OBJECTS:stretto_${name}>)
  target_link_libraries(stretto_${name}_module PRIVATE stretto_runtime ${ARGN})
  target_link_options(stretto_${name}_module PRIVATE ${STRETTO_SELF_CONTAINED}
                      LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/backends/gpu/exports.map)
  set_target_properties(stretto_${name}_module PROPERTIES OUTPUT_NAME stretto_${name} LINKER_LANGUAGE CXX)
  stretto_companion(stretto_${name}_module)
endfunction()
