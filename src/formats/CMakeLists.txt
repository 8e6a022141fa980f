stretto_part(formats USES stretto_ir PRIVATE protozero nlohmann_json::nlohmann_json ZLIB::ZLIB)

# The engine file's accessors are generated while configuring, so that the sources can be linted without a build.
set(schema ${CMAKE_CURRENT_SOURCE_DIR}/engine_file/index.fbs)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${schema})
execute_process(COMMAND ${FLATC} --cpp --scoped-enums -o ${generated}/latest ${schema} COMMAND_ERROR_IS_FATAL ANY)
file(COPY_FILE ${generated}/latest/index_generated.h ${generated}/index_generated.h ONLY_IF_DIFFERENT)
file(GLOB engine_file CONFIGURE_DEPENDS engine_file/*.cc)
set_source_files_properties(${engine_file} PROPERTIES COMPILE_OPTIONS -isystem${generated})
target_include_directories(stretto_formats SYSTEM PRIVATE ${FLATBUFFERS_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})
