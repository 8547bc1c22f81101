if(SKBUILD)
  return()
endif()
sandlock_layer(capi USES base policy protocol client)
target_compile_definitions(sandlock_capi PRIVATE SANDLOCK_VERSION="${PROJECT_VERSION}")

# Apart from the C++ library, whose binary interface changes with each minor release.
add_library(sandlock_c SHARED $<TARGET_OBJECTS:sandlock_capi>)
add_library(sandlock::c ALIAS sandlock_c)
target_link_libraries(sandlock_c PRIVATE sandlock_capi)
target_link_options(sandlock_c PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_include_directories(sandlock_c PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(sandlock_c PROPERTIES EXPORT_NAME c VERSION 1.${PROJECT_VERSION} SOVERSION 1
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
install(TARGETS sandlock_c EXPORT sandlock)

# Its paths are relative, so that an installed tree can be moved.
file(RELATIVE_PATH pkgconfig_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH prefix_to_include ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(sandlock.pc.in sandlock.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/sandlock.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
