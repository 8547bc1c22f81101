sandlock_layer(workspace USES base git policy protocol LINKS ${Z_LIBRARY})
# So that only the programs that print a patch draw in zlib.
sandlock_compile_apart(binary_patch.cpp patch.cpp)
