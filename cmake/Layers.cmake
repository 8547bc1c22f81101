# sandlock_uses(TARGET LAYER...) lets a target include "LAYER/x.hpp", and links it with that layer.
# Nothing is passed on, so an include of a layer that the target does not name fails to compile.
function(sandlock_uses target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  foreach(layer ${ARGN})
    target_include_directories(${target} PRIVATE ${PROJECT_BINARY_DIR}/layers/${layer})
    target_link_libraries(${target} PRIVATE sandlock_${layer})
  endforeach()
endfunction()

# sandlock_layer(NAME USES layers... [LINKS libraries...] [EXCEPT regex]) makes the current folder
# the library sandlock_NAME. It can use only layers that were made before it, so there is no cycle.
function(sandlock_layer name)
  cmake_parse_arguments(LAYER "" "EXCEPT" "USES;LINKS" ${ARGN})
  foreach(layer ${LAYER_USES})
    if(NOT TARGET sandlock_${layer})
      message(FATAL_ERROR "${name} cannot use ${layer}, which does not lie below it")
    endif()
  endforeach()
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  if(LAYER_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "${LAYER_EXCEPT}")
  endif()
  set(headers ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${headers})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${headers}/${name} SYMBOLIC)
  add_library(sandlock_${name} STATIC ${sources})
  sandlock_compile_by_folder(sandlock_${name})
  target_include_directories(sandlock_${name} PRIVATE ${headers})
  sandlock_uses(sandlock_${name} ${LAYER_USES})
  target_link_libraries(sandlock_${name} PUBLIC ${LAYER_LINKS})
endfunction()

# Most of the compiler's time goes to headers, so the sources of one folder are compiled as one
# unit. Their private names must therefore differ.
function(sandlock_compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${SANDLOCK_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# For a source that holds a large library, which is then not compiled again with its neighbours.
function(sandlock_compile_apart)
  set_source_files_properties(${ARGN} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()
