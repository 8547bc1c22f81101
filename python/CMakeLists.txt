# pip builds the package for a wheel; a development build leaves it in build/python for the tests.
if(NOT SKBUILD AND (NOT SANDLOCK_DEVELOP OR SANDLOCK_SANITIZE))
  return()
endif()
if(NOT SKBUILD AND NOT Python_EXECUTABLE)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/build/venv/bin/python)
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(CMAKE_CROSSCOMPILING AND NOT SKBUILD)
  message(STATUS "Leaving out the Python package, since this is a cross build")
  return()
endif()
if(NOT SKBUILD AND NOT nanobind_ROOT)
  message(STATUS "Leaving out the Python package: ${Python_EXECUTABLE} has no nanobind")
  return()
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

add_compile_options(-Wno-shadow) # for nanobind's own sources
set(package ${CMAKE_CURRENT_BINARY_DIR}/sandlock)
nanobind_add_module(sandlock_python NB_STATIC NB_SUPPRESS_WARNINGS PROTECT_STACK
  NB_DOMAIN sandlock native.cpp)
sandlock_uses(sandlock_python base policy protocol client)
target_link_options(sandlock_python PRIVATE LINKER:--exclude-libs,ALL)
target_compile_definitions(sandlock_python PRIVATE SANDLOCK_VERSION="${PROJECT_VERSION}")
set_target_properties(sandlock_python PROPERTIES OUTPUT_NAME _native
  LIBRARY_OUTPUT_DIRECTORY ${package})
add_dependencies(sandlock_python sandlock sandlock-proxy sandlock-image)

if(SKBUILD)
  # The library runs the copy beside it, which is always of its own release.
  install(TARGETS sandlock_python sandlock sandlock-proxy sandlock-image DESTINATION sandlock COMPONENT python)
else()
  file(MAKE_DIRECTORY ${package})
  file(GLOB sources CONFIGURE_DEPENDS sandlock/*.py sandlock/*.pyi sandlock/py.typed sandlock/ray)
  foreach(source ${sources} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/sandlock)
    cmake_path(GET source FILENAME name)
    file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
  endforeach()
endif()
