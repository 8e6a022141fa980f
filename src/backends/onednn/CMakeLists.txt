file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(stretto_onednn STATIC ${sources})
target_link_libraries(stretto_onednn PUBLIC stretto_runtime PRIVATE stretto_cpu)
target_compile_definitions(stretto_onednn PRIVATE STRETTO_VERSION="${PROJECT_VERSION}")

option(STRETTO_BUILD_ONEDNN "Build the onednn back end, if oneDNN is found" ON)
if(STRETTO_BUILD_ONEDNN)
  add_subdirectory(module)
endif()
