find_package(Boost 1.81 CONFIG REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(ZLIB REQUIRED)

# What the server shares with its file helper, which is static and so cannot link the rest.
file(GLOB wire_sources CONFIGURE_DEPENDS wire/*.cpp)
add_library(sandlock_e2b_wire STATIC ${wire_sources})
target_include_directories(sandlock_e2b_wire PUBLIC ${PROJECT_BINARY_DIR}/layers/e2b)
target_link_libraries(sandlock_e2b_wire PUBLIC sandlock_base nlohmann_json::nlohmann_json)

sandlock_layer(e2b EXCEPT "/e2b/(main|wire/[^/]*|files/[^/]*)\\.cpp$"
  USES sandlock_e2b_wire sandlock_client Boost::headers OpenSSL::Crypto ZLIB::ZLIB)

add_executable(sandlock-serve main.cpp)
target_link_libraries(sandlock-serve PRIVATE sandlock_e2b)

# It runs inside sandboxes, whose root may have no libraries, and once for every file call.
file(GLOB helper_sources CONFIGURE_DEPENDS files/*.cpp)
add_executable(sandlock-files ${helper_sources})
target_link_libraries(sandlock-files PRIVATE sandlock_e2b_wire)
if(NOT SANDLOCK_SANITIZE)
  target_link_options(sandlock-files PRIVATE -static-pie)
endif()

# `sandlock serve` looks for them here, relative to itself.
install(TARGETS sandlock-serve sandlock-files
  RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR}/../libexec/sandlock COMPONENT serve)
