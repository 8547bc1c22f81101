# How the programs are linked and installed.
#
# They are static: loading shared libraries would cost half as much again as all of our own
# start-up, and sandlock-files runs in roots that have none. Where a library is shared only, they
# are linked dynamically instead.
include(CheckCXXSourceCompiles)

function(find_archive_first variable)
  set(CMAKE_FIND_LIBRARY_SUFFIXES .a .so)
  find_library(${variable} NAMES ${ARGN} REQUIRED)
  if(NOT ${variable} MATCHES "\\.a$")
    set(shared_only ${shared_only} lib${ARGV1} PARENT_SCOPE)
  endif()
endfunction()

set(shared_only "")
find_archive_first(SECCOMP_LIBRARY seccomp)
find_archive_first(CAP_LIBRARY cap)
find_archive_first(VTERM_LIBRARY vterm)
find_archive_first(CARES_LIBRARY cares_static cares)
find_archive_first(NGHTTP2_LIBRARY nghttp2)
find_archive_first(SSL_LIBRARY ssl)
find_archive_first(CRYPTO_LIBRARY crypto)
find_archive_first(Z_LIBRARY z)
find_archive_first(ZSTD_LIBRARY zstd)
find_archive_first(ARCHIVE_LIBRARY archive)
# From 3.2 on, OpenSSL may be built to compress certificates.
set(OPENSSL_LIBRARIES ${SSL_LIBRARY} ${CRYPTO_LIBRARY} ${ZSTD_LIBRARY} ${Z_LIBRARY})
list(TRANSFORM shared_only REPLACE "_static$" "")

function(check_static_link variable)
  set(CMAKE_REQUIRED_QUIET ON)
  set(CMAKE_REQUIRED_FLAGS -fPIE)
  set(CMAKE_REQUIRED_LINK_OPTIONS -static-pie ${ARGN})
  check_cxx_source_compiles("int main() { delete new int; }" ${variable})
endfunction()

check_static_link(SANDLOCK_HAS_STATIC_RUNTIME)
if(NOT SANDLOCK_HAS_STATIC_RUNTIME)
  list(APPEND shared_only "the C or C++ library")
endif()

set(SANDLOCK_STATIC OFF CACHE INTERNAL "")
if(shared_only)
  list(JOIN shared_only ", " names)
  message(NOTICE "sandlock: linking dynamically, since there is no static archive of ${names}. "
    "It will start more slowly, and `serve --chroot` needs those libraries in its root.")
elseif(NOT SANDLOCK_SANITIZE)
  set(SANDLOCK_STATIC ON CACHE INTERNAL "")
endif()

# Packed relocations are quicker to apply. Both the linker and the C library must know them.
check_static_link(SANDLOCK_LINKER_PACKS LINKER:--fatal-warnings,-z,pack-relative-relocs)
set(CMAKE_REQUIRED_QUIET ON)
check_cxx_source_compiles("#include <features.h>
  static_assert(__GLIBC_PREREQ(2, 36)); int main() {}" SANDLOCK_LIBC_UNPACKS)

# sandlock_program(TARGET [HELPER]) puts a program into every kind of package. A helper is started
# by `sandlock`, which looks beside itself and in ../libexec/sandlock.
function(sandlock_program target)
  if(SANDLOCK_STATIC)
    target_link_options(${target} PRIVATE -static-pie)
    if(SANDLOCK_LINKER_PACKS AND SANDLOCK_LIBC_UNPACKS)
      target_link_options(${target} PRIVATE LINKER:-z,pack-relative-relocs)
    endif()
  endif()
  if(SKBUILD)
    set(folder ${SKBUILD_SCRIPTS_DIR})
  elseif("HELPER" IN_LIST ARGN)
    cmake_path(SET folder NORMALIZE ${CMAKE_INSTALL_BINDIR}/../libexec/sandlock)
  else()
    set(folder ${CMAKE_INSTALL_BINDIR})
  endif()
  install(TARGETS ${target} RUNTIME DESTINATION ${folder} COMPONENT programs)
  add_dependencies(programs ${target})
endfunction()
add_custom_target(programs)

# Parts of OpenSSL and c-ares that we never call name these, which would draw in NSS and the loader.
function(sandlock_without_nss target)
  if(NOT SANDLOCK_STATIC)
    return()
  endif()
  foreach(unused dlopen freeaddrinfo getaddrinfo gethostbyname getnameinfo getservbyname
      getservbyname_r getservbyport getservbyport_r)
    target_link_options(${target} PRIVATE LINKER:--wrap=${unused},--defsym=__wrap_${unused}=abort)
  endforeach()
endfunction()
