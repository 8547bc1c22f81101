# A cross build for aarch64 with Debian's compiler. SANDLOCK_TARGET_ROOT is a folder into which
# Debian's arm64 libraries are unpacked. Those that are only headers come from this machine.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES SANDLOCK_TARGET_ROOT)
set(CMAKE_FIND_ROOT_PATH ${SANDLOCK_TARGET_ROOT})
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
file(GLOB CMAKE_PREFIX_PATH /usr/lib/*-linux-gnu/cmake) # for those that are only headers
set(CMAKE_CXX_FLAGS_INIT "-Wno-psabi -idirafter ${SANDLOCK_TARGET_ROOT}/usr/include \
  -idirafter ${SANDLOCK_TARGET_ROOT}/usr/include/aarch64-linux-gnu")
# The filters are compiled by a program of the target's.
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L /usr/aarch64-linux-gnu)
