// Each job confines itself before it reads a byte of an image. Both throw.
#pragma once

#include <string>

namespace sandlock::puller {

// It may write `blobs`, and read `source`; with no source, it may use the network.
void confine_fetcher(const std::string& blobs, const std::string& source);
// It may read `blobs`, write `rootfs`, and nothing else.
void confine_unpacker(const std::string& blobs, const std::string& rootfs);

}  // namespace sandlock::puller
