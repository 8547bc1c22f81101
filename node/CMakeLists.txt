# The npm package, in build/node/sandlock. `./dev package` adds the programs, and packs it.
set(modules ${PROJECT_SOURCE_DIR}/node_modules)
if(NOT SANDLOCK_DEVELOP OR SANDLOCK_SANITIZE OR CMAKE_CROSSCOMPILING)
  return()
endif()
if(NOT EXISTS ${modules}/node-addon-api)
  message(STATUS "Leaving out the npm package: run `npm ci` first")
  return()
endif()
set(package ${CMAKE_CURRENT_BINARY_DIR}/sandlock)

sandlock_layer(node USES base policy protocol client EXCEPT "/write_options\\.cpp$")
target_include_directories(sandlock_node SYSTEM PRIVATE
  ${modules}/node-addon-api ${modules}/node-api-headers/include)
target_compile_definitions(sandlock_node PRIVATE NAPI_VERSION=8 NAPI_CPP_EXCEPTIONS
  NODE_ADDON_API_DISABLE_DEPRECATED NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS)
set_target_properties(sandlock_node PROPERTIES CXX_VISIBILITY_PRESET hidden)

add_library(sandlock_addon MODULE $<TARGET_OBJECTS:sandlock_node>)
target_link_libraries(sandlock_addon PRIVATE sandlock_node)
target_link_options(sandlock_addon PRIVATE LINKER:--exclude-libs,ALL)
if(SANDLOCK_STATIC)
  target_link_options(sandlock_addon PRIVATE -static-libstdc++ -static-libgcc)
endif()
# The library runs the programs beside it, which are always of its own release.
set_target_properties(sandlock_addon PROPERTIES OUTPUT_NAME sandlock PREFIX "" SUFFIX .node
  LIBRARY_OUTPUT_DIRECTORY ${package}/bin)
file(MAKE_DIRECTORY ${package}/bin)
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/sandlock ${package}/bin/sandlock SYMBOLIC)

add_executable(write-options write_options.cpp)
sandlock_uses(write-options base policy)
set_target_properties(write-options PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_custom_command(OUTPUT ${package}/lib/options.d.ts ${package}/lib/options.json
  COMMAND ${CMAKE_COMMAND} -E make_directory ${package}/lib
  COMMAND write-options ${package}/lib DEPENDS write-options)

string(REGEX REPLACE "^x86_64$" x64 cpu ${CMAKE_SYSTEM_PROCESSOR})
string(REGEX REPLACE "^aarch64$" arm64 cpu ${cpu})
configure_file(package.json.in ${package}/package.json @ONLY)
configure_file(${PROJECT_SOURCE_DIR}/docs/typescript.md ${package}/README.md COPYONLY)

file(GLOB scripts CONFIGURE_DEPENDS src/*.ts)
add_custom_command(OUTPUT ${package}/lib/index.js
  COMMAND ${modules}/.bin/tsc --project ${CMAKE_CURRENT_SOURCE_DIR} --outDir ${package}/lib
  DEPENDS ${scripts} tsconfig.json ${package}/lib/options.d.ts)
add_custom_target(npm ALL DEPENDS sandlock_addon ${package}/lib/index.js)
