cmake_minimum_required(VERSION 3.22)
project(sandlock VERSION 0.1.0 LANGUAGES CXX
  DESCRIPTION "A rootless Linux sandbox and process supervisor")

option(SANDLOCK_DEVELOP "Build the tests and benchmarks too" OFF)
set(SANDLOCK_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

include(GNUInstallDirs)
include(cmake/Toolchain.cmake)
include(cmake/Layers.cmake)

foreach(folder base policy protocol confine supervisor client cli e2b python packaging tests bench)
  if(folder MATCHES "^(tests|bench)$" AND NOT SANDLOCK_DEVELOP)
    continue()
  endif()
  if(folder MATCHES "^(e2b|packaging)$" AND SKBUILD)
    continue()
  endif()
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
