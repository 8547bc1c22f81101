// What --image, --from and --workspace add to a policy.
#pragma once

#include "image/image.hpp"
#include "plan/program.hpp"
#include "workspace/record.hpp"

namespace sandlock::plan {

// The policy with the project of `origin`, and with the image's user and folder. In an image, the
// host's paths that it grants become mounts under the same names. `image` may be null.
Policy with_origin(Policy policy, const workspace::Record& origin, const image::Image* image);

// `policy` comes from with_origin.
Environment environment_of(const image::Image& image, const Policy& policy);

}  // namespace sandlock::plan
