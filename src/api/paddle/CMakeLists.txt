# libpaddle_inference_c.so: Paddle Inference's C interface, on Stretto's public interface alone.

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(paddle_inference_c SHARED ${sources})
target_include_directories(paddle_inference_c PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include/paddle>
                                              PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(paddle_inference_c PRIVATE stretto fmt::fmt)
# It stays loaded, since it keeps the configs that callers may still destroy.
target_link_options(paddle_inference_c PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                                               ${STRETTO_SELF_CONTAINED} LINKER:-z,nodelete)
set_target_properties(paddle_inference_c PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                                                    BUILD_RPATH_USE_ORIGIN ON INSTALL_RPATH $ORIGIN)
