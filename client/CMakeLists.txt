sandlock_layer(client USES base policy protocol confine workspace image)
file(RELATIVE_PATH lib_to_bin ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_BINDIR})
set_source_files_properties(launcher.cpp PROPERTIES
  COMPILE_DEFINITIONS SANDLOCK_LIB_TO_BIN="${lib_to_bin}")

# The installed library holds every layer that it uses, so that its users need no other package.
add_library(sandlock_shared SHARED $<TARGET_OBJECTS:sandlock_client>)
add_library(sandlock::sandlock ALIAS sandlock_shared)
target_link_libraries(sandlock_shared PRIVATE sandlock_client)
target_link_options(sandlock_shared PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_compile_features(sandlock_shared PUBLIC cxx_std_20)
target_include_directories(sandlock_shared PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# Policy grows with each minor release, and its size is part of the binary interface.
set_target_properties(sandlock_shared PROPERTIES OUTPUT_NAME sandlock EXPORT_NAME sandlock
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/sandlock)
write_basic_package_version_file(sandlockConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(TARGETS sandlock_shared EXPORT sandlock)
install(EXPORT sandlock NAMESPACE sandlock:: FILE sandlockConfig.cmake DESTINATION ${package_folder})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/sandlockConfigVersion.cmake DESTINATION ${package_folder})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/sandlock TYPE INCLUDE)
