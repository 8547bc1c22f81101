sandlock_layer(puller USES base policy rules protocol confine workspace image view plan proxy
  EXCEPT "/puller/main\\.cpp$"
  LINKS ${ARCHIVE_LIBRARY} ${ZSTD_LIBRARY} ${Z_LIBRARY} ${CARES_LIBRARY} ${OPENSSL_LIBRARIES})

add_executable(sandlock-image main.cpp)
sandlock_uses(sandlock-image base policy protocol image puller)
sandlock_program(sandlock-image HELPER)
sandlock_without_nss(sandlock-image)
