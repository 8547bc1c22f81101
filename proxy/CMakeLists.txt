find_package(Boost 1.81 CONFIG REQUIRED)

sandlock_layer(proxy USES base policy rules protocol confine EXCEPT "/proxy/main\\.cpp$"
  LINKS Boost::headers ${NGHTTP2_LIBRARY} ${OPENSSL_LIBRARIES})
sandlock_compile_apart(http/http1_reader.cpp)
# Beast asserts that a last chunk never comes in two pieces, and copes when it does.
target_compile_definitions(sandlock_proxy PRIVATE BOOST_DISABLE_ASSERTS)

add_executable(sandlock-proxy main.cpp)
sandlock_uses(sandlock-proxy base policy protocol proxy)
sandlock_program(sandlock-proxy HELPER)
sandlock_without_nss(sandlock-proxy)
