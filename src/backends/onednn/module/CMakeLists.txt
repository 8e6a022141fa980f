# scripts/install-onednn.sh puts it in the build folder, where the sanitizers' builds below that find it too.
find_package(dnnl 3.11 CONFIG QUIET HINTS ${PROJECT_BINARY_DIR}/onednn ${PROJECT_BINARY_DIR}/../onednn)
if(NOT dnnl_FOUND OR NOT DNNL_CPU_RUNTIME STREQUAL "THREADPOOL")
  # Any other build brings threads of its own, which would fight Stretto's.
  message(STATUS "There is no threadpool build of oneDNN 3.11 or later, so there will be no onednn back end")
  unset(dnnl_DIR CACHE)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(stretto_onednn_module MODULE ${sources})
target_compile_definitions(stretto_onednn_module PRIVATE STRETTO_VERSION="${PROJECT_VERSION}")
target_link_libraries(stretto_onednn_module PRIVATE stretto_ir DNNL::dnnl)
target_link_options(stretto_onednn_module PRIVATE ${STRETTO_SELF_CONTAINED}
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(stretto_onednn_module PROPERTIES OUTPUT_NAME stretto_onednn
                                                       INSTALL_RPATH $<TARGET_FILE_DIR:DNNL::dnnl>)
stretto_companion(stretto_onednn_module)
