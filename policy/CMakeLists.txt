sandlock_layer(policy USES base git)

# Only its headers: the package's own target may select the shared library.
find_path(TOMLPLUSPLUS_INCLUDE_DIR toml++/toml.h REQUIRED)
target_include_directories(sandlock_policy SYSTEM PRIVATE ${TOMLPLUSPLUS_INCLUDE_DIR})
sandlock_compile_apart(profile/toml_tree.cpp)

# The presets are part of the program, so that it needs no data folder.
file(GLOB preset_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/presets/*.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${preset_files})
set(PRESETS "")
foreach(preset_file ${preset_files})
  get_filename_component(preset_name ${preset_file} NAME_WE)
  file(READ ${preset_file} preset_text)
  string(APPEND PRESETS "{\"${preset_name}\", R\"toml(${preset_text})toml\"},\n")
endforeach()
configure_file(profile/presets.cpp.in presets.cpp @ONLY)
target_sources(sandlock_policy PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/presets.cpp)
