find_package(Boost 1.81 CONFIG REQUIRED)
find_package(nlohmann_json REQUIRED)

# What the server shares with its file helper.
file(GLOB wire_sources CONFIGURE_DEPENDS wire/*.cpp)
add_library(sandlock_e2b_wire STATIC ${wire_sources})
sandlock_compile_by_folder(sandlock_e2b_wire)
target_include_directories(sandlock_e2b_wire PUBLIC ${PROJECT_BINARY_DIR}/layers/e2b)
target_link_libraries(sandlock_e2b_wire PUBLIC nlohmann_json::nlohmann_json)
sandlock_uses(sandlock_e2b_wire base)

sandlock_layer(e2b EXCEPT "/e2b/(main|wire/[^/]*|files/[^/]*)\\.cpp$"
  USES base policy rules protocol confine workspace image client
  LINKS sandlock_e2b_wire Boost::headers ${OPENSSL_LIBRARIES} ${Z_LIBRARY})

# The bridge to a Jupyter kernel is part of the program, so that a template needs none of our files.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS guest/kernel_bridge.py)
file(READ guest/kernel_bridge.py KERNEL_BRIDGE)
configure_file(guest/kernel_bridge.cpp.in kernel_bridge.cpp @ONLY)
target_sources(sandlock_e2b PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/kernel_bridge.cpp)

add_executable(sandlock-serve main.cpp)
sandlock_uses(sandlock-serve base policy workspace image e2b)
sandlock_program(sandlock-serve HELPER)
sandlock_without_nss(sandlock-serve)

# It runs inside sandboxes, once for every file call.
file(GLOB helper_sources CONFIGURE_DEPENDS files/*.cpp)
add_executable(sandlock-files ${helper_sources})
target_link_libraries(sandlock-files PRIVATE sandlock_e2b_wire)
sandlock_uses(sandlock-files base)
sandlock_compile_by_folder(sandlock-files)
sandlock_program(sandlock-files HELPER)
