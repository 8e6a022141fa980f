file(GLOB sources CONFIGURE_DEPENDS *.cc insight/*.cc quantization/*.cc)
add_library(stretto SHARED ${sources})
add_library(Stretto::stretto ALIAS stretto)
target_include_directories(stretto PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_definitions(stretto PRIVATE STRETTO_VERSION="${PROJECT_VERSION}")
target_link_libraries(stretto PRIVATE stretto_backends stretto_formats stretto_passes nlohmann_json::nlohmann_json)
# Only the C interface is exported. The library stays loaded, since its worker threads outlive every engine.
target_link_options(stretto PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)
# Packed weights in an engine file are trusted only by the build that wrote them.
target_link_options(stretto PRIVATE LINKER:--build-id)
set_target_properties(stretto PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} SOVERSION ${PROJECT_VERSION_MAJOR})
get_property(companions GLOBAL PROPERTY STRETTO_COMPANIONS)
if(companions)
  add_dependencies(stretto ${companions})
endif()

if(NOT SKBUILD)
  # A wheel holds no symbolic links, so there the library has only the name that the loader asks for.
  set_target_properties(stretto PROPERTIES VERSION ${PROJECT_VERSION})
  add_subdirectory(paddle)
endif()
