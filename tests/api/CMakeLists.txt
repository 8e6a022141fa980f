# These link the shared library and see only the public headers, as a user's program does.

stretto_test(api stretto Threads::Threads)
target_compile_definitions(api_test PRIVATE STRETTO_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")

add_executable(c_program c_program.c)
set_target_properties(c_program PROPERTIES C_STANDARD 99 C_STANDARD_REQUIRED ON C_EXTENSIONS OFF)
target_compile_options(c_program PRIVATE -Wpedantic)
target_link_libraries(c_program PRIVATE stretto)
add_test(NAME c_program COMMAND c_program WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/fixtures)

add_subdirectory(paddle)
