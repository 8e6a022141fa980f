file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(stretto_onednn STATIC ${sources})
target_link_libraries(stretto_onednn PUBLIC stretto_runtime PRIVATE stretto_cpu)
target_compile_definitions(stretto_onednn PRIVATE STRETTO_VERSION="${PROJECT_VERSION}")

add_subdirectory(module)
