find_package(CLI11 REQUIRED)

sandlock_layer(cli USES base policy rules protocol confine workspace image view project plan
  explain supervisor EXCEPT "/main\\.cpp$")
target_link_libraries(sandlock_cli PRIVATE CLI11::CLI11)
sandlock_compile_apart(parser.cpp)

add_executable(sandlock main.cpp)
sandlock_uses(sandlock base policy cli)
target_compile_definitions(sandlock PRIVATE SANDLOCK_VERSION="${PROJECT_VERSION}")
sandlock_program(sandlock)
sandlock_without_nss(sandlock)
