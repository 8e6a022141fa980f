# Cross-builds the operator tests for AArch64, to be run under qemu-user. They need only headers and GoogleTest's
# sources, so no library has to be installed for that architecture.
cmake_minimum_required(VERSION 3.25)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_FIND_ROOT_PATH /usr/aarch64-linux-gnu)
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
project(StrettoOnAArch64 VERSION 0 LANGUAGES C CXX)

add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL)
cmake_path(SET PROJECT_SOURCE_DIR NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../..)
include(../Settings.cmake)

find_package(Threads REQUIRED)
add_library(hwy::hwy INTERFACE IMPORTED)
add_library(fmt::fmt INTERFACE IMPORTED)
target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)

foreach(part base ir runtime backends)
  add_subdirectory(${PROJECT_SOURCE_DIR}/src/${part} ${part})
endforeach()
# Only the kernels and their judge need speed, and the rest builds in half the time unoptimised.
foreach(part ir runtime gpu)
  target_compile_options(stretto_${part} PRIVATE -O0)
endforeach()
file(GLOB evaluator ${PROJECT_SOURCE_DIR}/src/ir/eval/*.cc)
set_source_files_properties(${evaluator} TARGET_DIRECTORY stretto_ir PROPERTIES COMPILE_OPTIONS -O2)

file(GLOB tests CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/backends/*.cc)
add_executable(backends_test ${tests})
target_include_directories(backends_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(backends_test PRIVATE -O0)
target_link_libraries(backends_test PRIVATE stretto_backends stretto_cpu stretto_gpu gmock gtest_main)
