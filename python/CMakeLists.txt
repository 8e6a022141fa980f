# The Python package: importable from <build>/python, and installed into a wheel as the component "python".

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG QUIET)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "${Python_EXECUTABLE} lacks nanobind: install it with pip, or name another interpreter with "
                      "-DPython_EXECUTABLE")
endif()

set(package ${PROJECT_BINARY_DIR}/python/stretto)

file(GLOB native CONFIGURE_DEPENDS native/*.cc)
nanobind_add_module(stretto_python NB_STATIC NB_SUPPRESS_WARNINGS NB_DOMAIN stretto ${native})
target_compile_options(nanobind-static PRIVATE -w)  # its sources are not held to this project's warnings
target_link_libraries(stretto_python PRIVATE stretto)
set_target_properties(stretto_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package}
                                                INSTALL_RPATH $ORIGIN)

# The same for every Python from 3.11 on that has the package nanobind-backend. `make gpu-bundle` packs it.
if(STRETTO_BUILD_TESTS)
  nanobind_add_module(stretto_python_stable BACKEND_MODULE nanobind_backend STABLE_ABI_VERSION 3.11
                      NB_SUPPRESS_WARNINGS NB_DOMAIN stretto ${native})
  target_link_libraries(stretto_python_stable PRIVATE stretto)
  set_target_properties(stretto_python_stable PROPERTIES OUTPUT_NAME _native EXCLUDE_FROM_ALL ON
                        EXPORT_COMPILE_COMMANDS OFF LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/stable)
endif()

# Links, so that an edit needs no build.
file(MAKE_DIRECTORY ${package}/bin)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/stretto
     stretto/*.py stretto/*.pyi stretto/py.typed)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/stretto/${source} ${package}/${source} SYMBOLIC)
endforeach()
if(TARGET stretto_cli)
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/bin/stretto ${package}/bin/stretto SYMBOLIC)
endif()

if(SKBUILD)
  install(TARGETS stretto_python LIBRARY DESTINATION stretto COMPONENT python)
  install(TARGETS stretto LIBRARY DESTINATION stretto COMPONENT python NAMELINK_SKIP)
  if(TARGET stretto_cli)
    set_target_properties(stretto_cli PROPERTIES INSTALL_RPATH $ORIGIN/..)
    install(TARGETS stretto_cli RUNTIME DESTINATION stretto/bin COMPONENT python)
  endif()
endif()
