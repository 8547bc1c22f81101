sandlock_layer(confine USES base policy rules LINKS ${SECCOMP_LIBRARY} ${CAP_LIBRARY}
  EXCEPT "/generate/")

# Compiling a filter takes longer than all the rest of start-up, so the usual ones are built in.
add_executable(sandlock_precompile generate/precompile.cpp bpf.cpp filter_rules.cpp syscalls.cpp)
target_include_directories(sandlock_precompile PRIVATE ${PROJECT_BINARY_DIR}/layers/confine)
sandlock_uses(sandlock_precompile base)
target_link_libraries(sandlock_precompile PRIVATE ${SECCOMP_LIBRARY})
set_target_properties(sandlock_precompile PROPERTIES UNITY_BUILD ${SANDLOCK_UNITY}
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_custom_command(OUTPUT precompiled.cpp
  COMMAND sandlock_precompile > precompiled.cpp DEPENDS sandlock_precompile)
target_sources(sandlock_confine PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/precompiled.cpp)

set(template ${PROJECT_SOURCE_DIR}/packaging/apparmor.in)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${template})
file(READ ${template} text)
file(CONFIGURE OUTPUT generated/apparmor_template.hpp @ONLY
  CONTENT "inline constexpr char kApparmorTemplate[] = R\"profile(@text@)profile\";\n")
target_include_directories(sandlock_confine PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
