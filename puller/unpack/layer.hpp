// Laying one layer over an image's tree, as the OCI image specification says.
#pragma once

#include <cstdint>

#include "puller/shared/tar_reader.hpp"
#include "puller/unpack/root.hpp"

namespace sandlock::puller {

// Owners, extended attributes, set-id bits and devices are left out. `size` counts the bytes of the
// files of all layers. Throws.
void apply_layer(TarReader& tar, Root& root, std::uint64_t& size);

}  // namespace sandlock::puller
