option(SANDLOCK_FUZZ "Link the fuzz targets with libFuzzer, which needs Clang" OFF)

add_library(under_test INTERFACE)
target_include_directories(under_test INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(under_test INTERFACE ${PROJECT_SOURCE_DIR}/include)
foreach(layer ${SANDLOCK_LAYERS})
  target_include_directories(under_test INTERFACE ${PROJECT_BINARY_DIR}/layers/${layer})
  target_link_libraries(under_test INTERFACE sandlock_${layer})
endforeach()

if(SANDLOCK_SANITIZE STREQUAL "thread")
  target_sources(sandlock PRIVATE support/tsan_vfork.cpp)
endif()

# Test code is built for compile time, not for speed.
add_compile_options(-O0 "SHELL:-U _FORTIFY_SOURCE") # spelt so that CMake keeps the repeat

# tests/unit/*.cpp -> tests/unit-tests
find_package(Catch2 QUIET)
if(Catch2_FOUND)
  file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
  add_executable(unit-tests ${unit_sources})
  sandlock_compile_by_folder(unit-tests)
  target_link_libraries(unit-tests PRIVATE under_test Catch2::Catch2WithMain)
  set_target_properties(unit-tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endif()

# tests/fuzz/NAME.cpp -> tests/fuzz/NAME. Without libFuzzer, it replays the files that it is given.
add_library(fuzz_replay OBJECT support/fuzz_replay.cpp)
add_custom_target(fuzzers)
file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.cpp)
foreach(source ${fuzz_sources})
  cmake_path(GET source STEM name)
  add_executable(fuzz-${name} ${source})
  target_link_libraries(fuzz-${name} PRIVATE under_test)
  if(SANDLOCK_FUZZ)
    target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  else()
    target_link_libraries(fuzz-${name} PRIVATE fuzz_replay)
  endif()
  set_target_properties(fuzz-${name} PROPERTIES OUTPUT_NAME ${name}
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/fuzz)
  add_dependencies(fuzzers fuzz-${name})
endforeach()

# tests/guests/NAME.cpp -> tests/guests/NAME. Never sanitized, and static where that is possible, so
# that a guest needs no grant and makes only the calls that it spells out.
set(guest_link "")
if(SANDLOCK_HAS_STATIC_RUNTIME AND SECCOMP_LIBRARY MATCHES "\\.a$")
  set(guest_link -static)
endif()
add_custom_target(guests)
file(GLOB guest_sources CONFIGURE_DEPENDS guests/*.cpp)
foreach(source ${guest_sources})
  cmake_path(GET source STEM name)
  add_executable(guest-${name} ${source})
  target_link_libraries(guest-${name} PRIVATE ${SECCOMP_LIBRARY} Threads::Threads)
  set_target_properties(guest-${name} PROPERTIES OUTPUT_NAME ${name}
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/guests
    COMPILE_OPTIONS "-O1;-Wall;-Wextra;-Wno-missing-field-initializers" LINK_OPTIONS "${guest_link}")
  add_dependencies(guests guest-${name})
endforeach()
