# Programs and the library are installed by the folders that build them.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME manual)
foreach(section 1 5 7)
  file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/man/*.${section})
  install(FILES ${pages} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
endforeach()

set(completions ${PROJECT_SOURCE_DIR}/completions)
set(data ${CMAKE_INSTALL_DATADIR})
install(FILES ${completions}/sandlock.bash DESTINATION ${data}/bash-completion/completions
  RENAME sandlock)
install(FILES ${completions}/sandlock.fish DESTINATION ${data}/fish/vendor_completions.d)
# Debian's zsh searches site-functions only under /usr/local.
foreach(folder site-functions vendor-completions)
  install(FILES ${completions}/_sandlock DESTINATION ${data}/zsh/${folder})
endforeach()

install(FILES sandlock-serve.service DESTINATION lib/systemd/user)

# The program holds the presets itself. These copies are for reading and adapting.
install(DIRECTORY ${PROJECT_SOURCE_DIR}/presets DESTINATION ${data}/sandlock)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES ${PROJECT_SOURCE_DIR}/README.md TYPE DOC OPTIONAL)

# The .deb's postinst puts it into force where AppArmor knows the rule.
file(READ apparmor.in profile)
string(REPLACE %SUFFIX% "" profile "${profile}")
string(REPLACE %PROGRAM% /usr/bin/sandlock profile "${profile}")
file(CONFIGURE OUTPUT usr.bin.sandlock CONTENT "${profile}")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/usr.bin.sandlock DESTINATION ${data}/sandlock/apparmor
  COMPONENT apparmor)

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/tarball-name
  CONTENT "sandlock-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "sandlock" CACHE STRING "The .deb's Maintainer field")
set(CPACK_PACKAGE_DESCRIPTION "Confines a command with Landlock and seccomp, supervises its process
tree and its terminal, and leaves nothing behind.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION utils)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA
  ${CMAKE_CURRENT_SOURCE_DIR}/deb/postinst ${CMAKE_CURRENT_SOURCE_DIR}/deb/postrm)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
