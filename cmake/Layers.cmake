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
  target_include_directories(sandlock_${name} PUBLIC
    $<BUILD_INTERFACE:${view}> $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(sandlock_${name} PUBLIC ${LAYER_USES})
endfunction()
