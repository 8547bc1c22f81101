// What a path of the workload's has led to.
#pragma once

#include <sys/stat.h>

#include <string>
#include <vector>

#include "base/fd.hpp"

namespace sandlock::broker {

struct Found {
  Fd file;  // O_PATH; empty if nothing is there
  struct stat info{};
  Fd folder;  // holds `name`; these two only if the look-up was for a name
  std::string name;
  // Free of links, as in the sandbox's mounts. A pipe or a socket has none that starts with '/'.
  std::string path;
  std::vector<std::string> ways;  // its other names, by each link that was followed
  bool redirected = false;        // the way led through a private place of the broker's
  bool slashed = false;           // the path as given asks for a folder

  // Throws CallError.
  static Found of(Fd file);

  [[nodiscard]] bool is(mode_t type) const { return file && (info.st_mode & S_IFMT) == type; }
  // Whether it lies in some folder, as pipes and memory files do not.
  [[nodiscard]] bool has_place() const {
    return path.starts_with('/') && !(file && info.st_nlink == 0 && path.starts_with("/memfd:"));
  }
  // Whether it is another user's, in a folder like /tmp that is not theirs.
  [[nodiscard]] bool is_planted() const;
  // For a call on `folder`, so that the kernel makes of a final slash what it would have.
  [[nodiscard]] std::string name_as_given() const { return slashed ? name + '/' : name; }
};

}  // namespace sandlock::broker
