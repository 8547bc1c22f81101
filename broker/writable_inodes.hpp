// Landlock ties a grant to an inode, whatever that is later renamed to. So must the broker.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/fd.hpp"
#include "rules/files.hpp"

namespace sandlock::broker {

class WritableInodes {
 public:
  // `root` is as for open_inside. Landlock holds each inode, so its number cannot pass to another.
  WritableInodes(std::span<const rules::Grant> grants, int root);

  // The path that `file` has by the grants' names; empty if it lies in no writable one. `path` is
  // where it was a moment ago.
  std::string granted_path(int file, std::string path);

 private:
  struct Folder {
    Fd handle;
    std::string path;  // where it was found
    std::string granted_as;
  };

  // Moved: a grant lies above the path, but the file was no longer there.
  enum class Search : std::uint8_t { Found, Outside, Moved };

  Search find_holder(int file, const FileId& id, const std::string& path);

  int root_;
  std::map<FileId, std::string> grants_;
  // Root can grant what lies in another's closed folder, where the broker, which has no
  // capabilities, could not find it by its path.
  std::vector<Folder> held_;
  Folder last_;  // of the last file that was found in one, since the next is usually there too
};

}  // namespace sandlock::broker
