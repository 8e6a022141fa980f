stretto_part(formats USES stretto_ir PRIVATE protozero nlohmann_json::nlohmann_json ZLIB::ZLIB)

# A format that is switched off is not compiled, and only the two files that look for formats learn of that.
foreach(format IN ITEMS onnx torch tensorflow keras paddle)
  string(TOUPPER ${format} name)
  option(STRETTO_BUILD_${name} "Build the importer in src/formats/${format}" ON)
  if(NOT STRETTO_BUILD_${name})
    file(GLOB_RECURSE left_out ${format}/*.cc)
    list(FILTER left_out EXCLUDE REGEX "/onnx/(export/|tensors.cc)")  # the exporter stays, with what it shares
    set_source_files_properties(${left_out} PROPERTIES HEADER_FILE_ONLY ON)
    set_property(SOURCE model.cc folder.cc APPEND PROPERTY COMPILE_DEFINITIONS STRETTO_WITHOUT_${name})
  endif()
endforeach()
if(STRETTO_BUILD_KERAS AND NOT STRETTO_BUILD_TENSORFLOW)
  message(FATAL_ERROR "Keras models hold TensorFlow's operators, so also give -DSTRETTO_BUILD_KERAS=OFF")
endif()

# The engine file's accessors are generated while configuring, so that the sources can be linted without a build.
set(schema ${CMAKE_CURRENT_SOURCE_DIR}/engine_file/index.fbs)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${schema})
execute_process(COMMAND ${FLATC} --cpp --scoped-enums -o ${generated}/latest ${schema} COMMAND_ERROR_IS_FATAL ANY)
file(COPY_FILE ${generated}/latest/index_generated.h ${generated}/index_generated.h ONLY_IF_DIFFERENT)
file(GLOB engine_file CONFIGURE_DEPENDS engine_file/*.cc)
set_source_files_properties(${engine_file} PROPERTIES COMPILE_OPTIONS -isystem${generated})
target_include_directories(stretto_formats SYSTEM PRIVATE ${FLATBUFFERS_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})

if(NOT STRETTO_SANITIZE)
  # The importers are half of the library's code, and each line runs once for a node. Only the checksum is a hot loop.
  target_compile_options(stretto_formats PRIVATE $<$<CONFIG:Release>:-Os>)
  set_property(SOURCE engine_file/container.cc APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
endif()
