# The stretto command, which uses the public interface alone.

find_package(CLI11 2.1 REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
# libzip's own CMake package insists on command-line tools that distributions ship apart.
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBZIP REQUIRED IMPORTED_TARGET libzip)

# The readers and writers of arrays and pictures, which the fuzz targets share.
file(GLOB files CONFIGURE_DEPENDS files/*.cc)
add_library(stretto_cli_files STATIC elements.cc ${files})
target_include_directories(stretto_cli_files PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(stretto_cli_files PUBLIC stretto fmt::fmt PRIVATE protozero JPEG::JPEG PNG::PNG PkgConfig::LIBZIP)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/elements[.]cc$")
add_executable(stretto_cli ${sources})
target_link_libraries(stretto_cli PRIVATE stretto_cli_files CLI11::CLI11 nlohmann_json::nlohmann_json)
set_target_properties(stretto_cli PROPERTIES OUTPUT_NAME stretto RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
