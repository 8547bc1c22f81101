// The user's unpacked images, and the references that name them. Failures throw.
//
//   ID/         image.json and rootfs/; it appears and goes by a rename
//   name-HASH   the id that a reference had when it was pulled
//   work-*/     a pull or a removal; whoever finds one unlocked removes it
#pragma once

#include "image/helper.hpp"
#include "image/image.hpp"

namespace sandlock::image {

struct PullSettings {
  bool refresh = false;                // ask the source even if the reference is known
  std::optional<std::string> store;    // in place of the user's
  std::optional<std::string> program;  // `sandlock`, if that is not us
  Progress progress;
};

Image obtain(const std::string& reference, const PullSettings& settings = {});
// The one that --image names, or else the one whose tree a snapshot or a workspace needs.
std::optional<Image> for_sandbox(const std::optional<std::string>& reference,
                                 const std::string& rootfs, const Progress& progress = {});

struct Listed {
  std::string id;
  std::string folder;
  std::vector<std::string> references;
  std::vector<std::string> needed_by;  // workspaces and snapshots
  std::uint64_t size = 0;
  std::int64_t pulled_at = 0;
};
std::vector<Listed> list();

// Takes a reference, or the start of an id. The image goes with its last reference.
void remove(const std::string& name);
// What killed pulls have left.
void sweep();

}  // namespace sandlock::image
