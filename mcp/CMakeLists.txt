sandlock_layer(mcp USES base policy protocol confine workspace client EXCEPT "/main\\.cpp$"
  LINKS ${VTERM_LIBRARY})
target_compile_definitions(sandlock_mcp PRIVATE SANDLOCK_VERSION="${PROJECT_VERSION}")

add_executable(sandlock-mcp main.cpp)
sandlock_uses(sandlock-mcp base policy mcp)
sandlock_program(sandlock-mcp HELPER)
