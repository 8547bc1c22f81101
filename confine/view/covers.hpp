// Pins, masks and stand-ins: the changes that a view makes to the host's paths in place.
#pragma once

#include <string>

#include "base/fd.hpp"
#include "confine/view/view.hpp"

namespace sandlock::confine {

// Returns the blanks that masks are made of, if any were needed.
Fd cover_paths(const View& view);
// The covers on the host's /proc lie beneath that of a pid namespace, so this lays them again.
void cover_own_proc(const Covers& covers, const Fd& blanks);

}  // namespace sandlock::confine
