# The stretto command, which uses the public interface alone.

find_package(CLI11 2.1 REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
# libzip's own CMake package insists on command-line tools that distributions ship apart.
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBZIP REQUIRED IMPORTED_TARGET libzip)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(stretto_cli ${sources})
target_include_directories(stretto_cli PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(stretto_cli PRIVATE stretto CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json protozero
                                          JPEG::JPEG PNG::PNG PkgConfig::LIBZIP)
set_target_properties(stretto_cli PROPERTIES OUTPUT_NAME stretto RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
