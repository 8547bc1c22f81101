// The namespaces and mounts that change what a sandbox sees.
#pragma once

#include "base/error.hpp"

namespace sandlock::confine {

struct View {};

// The CLONE_NEW* flags for init; 0 if the view is the host's.
inline int namespace_flags(const View& /*view*/) {
  return 0;
}
// Says why the host refused to create the namespaces.
[[noreturn]] inline void refuse_namespaces(const View& /*view*/, int error) {
  fail("create namespaces", error);
}
// Init calls this first, with one thread and its capabilities in the new namespaces.
inline void enter_view(const View& /*view*/) {}

}  // namespace sandlock::confine
