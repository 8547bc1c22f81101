#pragma once

#include <string>

namespace sandlock::puller {

// Confines this process, makes `folder`/image/rootfs of what `fetch` left, and returns the image's
// encoded Config. Throws.
std::string unpack(const std::string& folder);

}  // namespace sandlock::puller
