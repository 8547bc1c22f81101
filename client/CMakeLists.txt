sandlock_layer(client USES sandlock_protocol)
file(RELATIVE_PATH lib_to_bin ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_BINDIR})
set_source_files_properties(launcher.cpp PROPERTIES
  COMPILE_DEFINITIONS SANDLOCK_LIB_TO_BIN="${lib_to_bin}")
