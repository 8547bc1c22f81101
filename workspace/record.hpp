// What a workspace or a snapshot is made of.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "workspace/tree.hpp"

namespace sandlock::workspace {

// overlayfs stacks 500 folders at most.
inline constexpr size_t kLongestChain = 400;

// The two trees that a sandbox can have copy-on-write.
enum class Side : std::uint8_t { Project, Root };

// What one workspace wrote, in overlayfs's form.
struct Layer {
  std::string path;
  Time started;  // a later ctime in the project is a change made outside
  // What git's indexes then held; see git_index.hpp.
  std::map<std::string, std::uint64_t> indexes;
  bool has_project = false;
  bool has_root = false;

  [[nodiscard]] bool has(Side side) const { return side == Side::Root ? has_root : has_project; }
  [[nodiscard]] std::string upper(Side side = Side::Project) const {
    return path + (side == Side::Root ? "/root" : "/upper");
  }
  [[nodiscard]] std::string work(Side side = Side::Project) const {
    return path + (side == Side::Root ? "/root-work" : "/work");
  }
};

// What one sandbox's commit may not write.
struct Guards {
  std::vector<std::string> patterns;    // absolute
  std::vector<std::string> aliases;     // each name that the project has in them
  std::vector<std::string> exceptions;  // patterns on the host's paths that it writes after all

  bool operator==(const Guards&) const = default;
};

// Written before the sandbox starts.
struct Record {
  std::string folder;  // the project on the host, free of links; empty if there is none
  std::uint64_t folder_inode = 0;
  Layer layer;
  std::vector<Guards> guards;  // of each sandbox that has written it or its chain; all of them hold
  std::vector<std::string> contested;  // the conflicts that it had when a sandbox went on in it
  std::string root;                    // an image's tree on the host; empty if there is none
  std::vector<Layer> below;            // the snapshots that it stands on, the nearest first
  std::string base;                    // the name of the nearest
  bool is_snapshot = false;
  bool wants_root = false;  // what it changes in the image counts as work

  [[nodiscard]] const std::string& lower(Side side) const {
    return side == Side::Root ? root : folder;
  }
  // Its own and those below, the top one first.
  [[nodiscard]] std::vector<Layer> layers(Side side) const {
    std::vector<Layer> all{layer};
    all.insert(all.end(), below.begin(), below.end());
    std::erase_if(all, [&](const Layer& one) { return !one.has(side); });
    return all;
  }
};

}  // namespace sandlock::workspace
