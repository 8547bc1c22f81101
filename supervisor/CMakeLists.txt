find_path(ASIO_INCLUDE_DIR boost/asio.hpp REQUIRED)
find_package(spdlog REQUIRED)

sandlock_layer(supervisor USES base git policy rules protocol confine workspace image view project
  plan explain broker
  LINKS ${VTERM_LIBRARY})
target_include_directories(sandlock_supervisor SYSTEM PRIVATE ${ASIO_INCLUDE_DIR})
# From their headers, since distributions ship spdlog and fmt only as shared libraries.
set_source_files_properties(loop/log.cpp PROPERTIES
  COMPILE_DEFINITIONS "SPDLOG_FMT_EXTERNAL;FMT_HEADER_ONLY")
sandlock_compile_apart(loop/log.cpp loop/loop.cpp)
