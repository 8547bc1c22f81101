// What another machine must be told, to make a snapshot or an image again.
#pragma once

#include <string>
#include <vector>

#include "sandlock/outcome.hpp"

namespace sandlock::client {

struct SnapshotParts {
  std::string project;  // empty if it has none
  std::string rootfs;   // of its image, likewise
  std::vector<Change> root_changes;
};

SnapshotParts snapshot_parts(const std::string& name);
// Those under which the image with this tree was pulled.
std::vector<std::string> image_references(const std::string& rootfs);

}  // namespace sandlock::client
