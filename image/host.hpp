// The image `host`: a small root of its own around this machine's programs.
#pragma once

#include <string>
#include <vector>

#include "image/image.hpp"

namespace sandlock::image {

// The folders of this machine that it shows read-only, under their own names.
std::vector<std::string> host_folders();

// What the image copies from this machine: all of /etc that everyone may read.
class HostSurvey {
 public:
  HostSurvey();

  // It changes when any of that does.
  [[nodiscard]] std::string id() const;
  // Makes the tree. Throws.
  [[nodiscard]] Config build(const std::string& rootfs) const;

 private:
  struct Item {
    std::string path;
    mode_t mode = 0;
    std::string target;  // of a link
  };

  void add(const std::string& path);

  std::vector<Item> items_;  // each after its folder
  std::string stamps_;
};

}  // namespace sandlock::image
