sandlock_layer(git USES base)
# The one loop of ours that a large project's start waits for.
set_source_files_properties(index.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
