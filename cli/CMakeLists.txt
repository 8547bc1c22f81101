find_package(CLI11 REQUIRED)

sandlock_layer(cli USES sandlock_supervisor EXCEPT "/main\\.cpp$")
target_link_libraries(sandlock_cli PRIVATE CLI11::CLI11)

add_executable(sandlock main.cpp)
target_link_libraries(sandlock PRIVATE sandlock_cli)
target_compile_definitions(sandlock PRIVATE SANDLOCK_VERSION="${PROJECT_VERSION}")
if(NOT SANDLOCK_SANITIZE)
  # Loading shared libraries would cost half as much again as all of our own start-up.
  target_link_options(sandlock PRIVATE -static-pie)
  # Parts of c-ares that we never call name these, which would draw in NSS.
  target_link_options(sandlock PRIVATE
    LINKER:--defsym=getservbyname=abort,--defsym=getservbyport_r=abort)
endif()
install(TARGETS sandlock RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR} COMPONENT programs)
