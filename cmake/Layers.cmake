# sandlock_layer(NAME USES targets... [EXCEPT regex]) makes the current folder the library
# sandlock_NAME. Its headers are reachable as "NAME/x.hpp" only through that target, so an include
# across layers that was not declared fails to compile.
function(sandlock_layer name)
  cmake_parse_arguments(LAYER "" "EXCEPT" "USES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  if(LAYER_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "${LAYER_EXCEPT}")
  endif()
  set(view ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${view})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${view}/${name} SYMBOLIC)
  add_library(sandlock_${name} STATIC ${sources})
  sandlock_compile_by_folder(sandlock_${name})
  target_include_directories(sandlock_${name} PUBLIC
    $<BUILD_INTERFACE:${view}> $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(sandlock_${name} PUBLIC ${LAYER_USES})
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
