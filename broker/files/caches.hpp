// --home-cache with no overlay: each file is copied into the private home when it is first wanted.
#pragma once

#include <set>
#include <string>

#include "broker/files/covers.hpp"
#include "broker/files/wall.hpp"

namespace sandlock::broker {

class Caches {
 public:
  Caches(const Context& context, const Covers& covers, Wall& wall)
      : context_(context), covers_(covers), wall_(wall) {}

  // `path` is the host's, and `folder` is the private one that is to hold its copy.
  void fill(const std::string& path, int folder);
  // Every entry of a folder that is about to be listed; to any depth if it is about to be moved.
  void fill_folder(const Found& found, bool deep);

 private:
  void fill_entries(const std::string& path, int folder, int depth);

  const Context& context_;
  const Covers& covers_;
  Wall& wall_;
  std::set<std::string> brought_;  // so that what the sandbox removes stays away
};

}  // namespace sandlock::broker
