file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(stretto SHARED ${sources})
target_include_directories(stretto PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_definitions(stretto PRIVATE STRETTO_VERSION="${PROJECT_VERSION}")
target_link_libraries(stretto PRIVATE stretto_backends stretto_formats stretto_passes nlohmann_json::nlohmann_json)
# Only the C interface is exported. The library stays loaded, since its worker threads outlive every engine.
target_link_options(stretto PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)
set_target_properties(stretto PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
