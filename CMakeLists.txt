cmake_minimum_required(VERSION 3.25)
project(Stretto VERSION 0.1.0 LANGUAGES C CXX)

option(STRETTO_BUILD_CLI "Build the stretto command" ON)
option(STRETTO_BUILD_PYTHON "Build the Python package" OFF)
option(STRETTO_BUILD_TESTS "Build the tests" OFF)
option(STRETTO_WERROR "Treat warnings as errors" OFF)
set(STRETTO_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")

include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(src/base)
add_subdirectory(src/ir)
add_subdirectory(src/passes)

if(EXISTS ${PROJECT_SOURCE_DIR}/src/api/CMakeLists.txt)
  if(STRETTO_BUILD_CLI)
    add_subdirectory(src/cli)
  endif()
  if(STRETTO_BUILD_PYTHON)
    add_subdirectory(python)
  endif()
endif()

if(STRETTO_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
