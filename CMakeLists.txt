cmake_minimum_required(VERSION 3.22)
project(sandlock VERSION 0.1.0 LANGUAGES CXX
  DESCRIPTION "A rootless Linux sandbox and process supervisor")

option(SANDLOCK_DEVELOP "Build the tests and benchmarks too" OFF)
option(SANDLOCK_CCACHE "Compile through ccache, if it is installed" ${SANDLOCK_DEVELOP})
option(SANDLOCK_WERROR "Treat warnings as errors" OFF)
option(SANDLOCK_UNITY "Compile the sources of each folder as one unit" ON)
set(SANDLOCK_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

include(GNUInstallDirs)
include(cmake/Toolchain.cmake)
include(cmake/Layers.cmake)
include(cmake/Programs.cmake)

# Each may use those before it.
set(SANDLOCK_LAYERS
  base git policy rules protocol confine workspace image view project plan explain broker
  supervisor client cli e2b mcp proxy puller)
foreach(folder ${SANDLOCK_LAYERS} capi node python)
  add_subdirectory(${folder})
endforeach()
if(NOT SKBUILD)
  add_subdirectory(packaging)
endif()
if(SANDLOCK_DEVELOP)
  add_subdirectory(tests)
endif()
