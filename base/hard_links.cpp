#include "base/hard_links.hpp"

#include <sys/stat.h>

#include "base/path.hpp"

namespace sandlock {

std::vector<std::pair<std::string, FileId>> find_hard_links(const std::string& path) {
  std::vector<std::pair<std::string, FileId>> found;
  std::vector<std::string> paths{path};
  for (size_t at = 0; at < paths.size(); ++at) {
    const std::string next = paths[at];
    struct stat info{};
    if (lstat(next.c_str(), &info) != 0) continue;
    if (S_ISREG(info.st_mode) && info.st_nlink > 1)
      found.push_back({next, {info.st_dev, info.st_ino}});
    if (!S_ISDIR(info.st_mode) || paths.size() > kMostSearchedForLinks) continue;
    const Fd folder = open_path(next, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    for_each_entry(folder.get(), [&](const char* name, unsigned char) {
      if (paths.size() <= kMostSearchedForLinks) paths.push_back(join_path(next, name));
    });
  }
  return found;
}

}  // namespace sandlock
