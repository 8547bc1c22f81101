// An image's tree while it is being made. Paths mean what they will inside, so a link that leads
// to "/" or past it leads to the tree's top. Failures throw.
#pragma once

#include <sys/stat.h>

#include <map>
#include <optional>
#include <string>

#include "base/fd.hpp"

namespace sandlock::puller {

class Root {
 public:
  // A name in a folder. Both stay valid until the next look-up.
  struct Spot {
    int folder = -1;
    std::string name;
    std::string path;  // free of links; "" for the top, and else it starts with a slash

    // The S_IFMT bits; 0 if nothing is there.
    [[nodiscard]] mode_t type() const;
  };

  explicit Root(Fd top) : top_(std::move(top)) {}

  // Links are followed, but in the last name. Nothing if a folder on the way is missing.
  std::optional<Spot> find(std::string_view path);
  // The same, and it makes those folders.
  Spot reach(std::string_view path);
  // Where a path leads, with every link followed; nothing unless that is a folder.
  std::optional<std::string> real_folder(const std::string& path);
  // Nothing unless it is a file of at most `limit` bytes.
  std::optional<std::string> read(const std::string& path, size_t limit);

  void remove(const Spot& spot);
  // Folders stay open to us until `finish` gives them these.
  void set_folder(const std::string& path, mode_t mode, timespec time);
  void add_folder_rights(const std::string& path, mode_t rights);
  void finish();

  // Throws once there are too many.
  void count_entry();

 private:
  struct Folder {
    mode_t mode = 0;
    timespec time{};
  };

  bool enter(std::string_view path, bool makes);
  std::optional<Spot> look_up(std::string_view path, bool makes);

  Fd top_;
  // The folder of the last look-up, since the next is usually there too.
  std::optional<std::string> asked_;
  std::string entered_path_;
  Fd entered_;
  std::map<std::string, Folder> folders_{{"", {0755, {}}}};
  size_t entries_ = 0;
  size_t steps_ = 0;
};

}  // namespace sandlock::puller
