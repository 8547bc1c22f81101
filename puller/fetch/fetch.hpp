#pragma once

#include <string>

#include "policy/image_reference.hpp"

namespace sandlock::puller {

// Confines this process, puts the image's config and layers into `folder`/blobs, and returns its
// id. The layers are left out if a folder beside `folder` has that name. Throws.
std::string fetch(const ImageReference& reference, const std::string& folder);

}  // namespace sandlock::puller
