// Several layers, read as the one layer that would have the same effect.
#pragma once

#include <deque>
#include <map>

#include "workspace/record.hpp"

namespace sandlock::workspace {

class Stack {
 public:
  struct Found {
    Entry entry;         // the topmost; it may be a whiteout
    const Layer* top;    // that holds it
    const Layer* first;  // the oldest that names the path
    bool opaque;         // nothing of the folder beneath shows through it
    bool copied_up;      // it began as a file of the folder beneath
  };

  Stack(const Record& record, Side side);

  std::optional<Found> find(const std::string& path);
  // Sorted, with the whiteouts.
  std::vector<std::string> names(const std::string& path);
  // Whether the folder beneath has no say in what this folder holds.
  bool hides(const std::string& path) { return folder(path).hides; }
  [[nodiscard]] std::string stored(const Found& found, const std::string& path) const {
    return found.top->upper(side_) + '/' + path;
  }
  // The folder that holds `found`, which lies at `path`. Valid until the next call.
  std::optional<int> parent_of(const Found& found, const std::string& path);

 private:
  struct Folder {
    std::vector<size_t> layers;  // those that add to it
    bool hides = false;
  };

  const Folder& folder(const std::string& path);
  std::optional<Found> search(const std::string& path, Folder& merged);

  Side side_;
  std::vector<Layer> layers_;
  std::deque<Tree> trees_;
  std::map<std::string, Folder> folders_;
};

}  // namespace sandlock::workspace
