find_package(CLI11 REQUIRED)

sandlock_layer(cli USES base policy rules protocol confine workspace view project plan explain supervisor
  EXCEPT "/main\\.cpp$")
target_link_libraries(sandlock_cli PRIVATE CLI11::CLI11)
sandlock_compile_apart(parser.cpp)

add_executable(sandlock main.cpp)
sandlock_uses(sandlock base policy cli)
target_compile_definitions(sandlock PRIVATE SANDLOCK_VERSION="${PROJECT_VERSION}")
sandlock_program(sandlock)
if(SANDLOCK_STATIC)
  # Parts of c-ares that we never call name these, which would draw in NSS.
  foreach(lookup getservbyname getservbyname_r getservbyport getservbyport_r)
    target_link_options(sandlock PRIVATE LINKER:--defsym=${lookup}=abort)
  endforeach()
endif()
