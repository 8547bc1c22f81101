// Paths as the sandbox will see them, worked out before its mounts exist.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace sandlock::workspace {
class Stack;
}

namespace sandlock::view {

struct Place {
  enum class Kind : std::uint8_t {
    Folder,
    File,
    Missing,
    Closed,  // a folder on the way, which cannot be searched or listed
  };

  std::string path = "/";  // inside, and free of links
  Kind kind = Kind::Folder;
  std::vector<std::string> trail;  // each folder and link that the look-up passed
  std::vector<std::string> links;  // those of them that are links

  [[nodiscard]] bool exists() const { return kind == Kind::Folder || kind == Kind::File; }
};

struct Matches {
  std::string pattern;  // absolute, with its leading plain names resolved
  Place base;           // where those names lead
  std::vector<Place> places;
  // Each link that was followed, and the rest of the pattern from where it led.
  std::vector<std::string> detours;
  // The pattern and each such rest, as a path and the parts that follow it.
  std::vector<std::pair<std::string, std::string>> starts;
  bool walks = true;  // else `**` stands for no folder at all
  size_t folders_walked = 0;
};

class PathMap {
 public:
  // `host` is free of links.
  void show(const std::string& inside, const std::string& host) { shown_[inside] = host; }
  [[nodiscard]] const std::map<std::string, std::string>& shown() const { return shown_; }

  // Earlier sandboxes' layers will lie over a folder of the host's.
  void lay_over(const std::string& host, std::shared_ptr<workspace::Stack> layers) {
    layered_[host] = std::move(layers);
  }
  // The host's own tree, with those layers.
  [[nodiscard]] PathMap of_host() const;
  // Where the file is that a host path will show: there, or in a layer. Empty if it is deleted.
  [[nodiscard]] std::string stored(const std::string& host_path) const;
  // What the layers hold in a folder; nothing if none lies over it.
  [[nodiscard]] std::vector<std::string> layered_names(const std::string& host_path) const;

  // The nearest key of `shown` at or above a path.
  [[nodiscard]] const std::string& mount_of(std::string_view inside) const;
  [[nodiscard]] std::string host(std::string_view inside) const;
  // The host path that a mount point would show without its mount.
  [[nodiscard]] std::string beneath(const std::string& mount_point) const;
  // Every inside path that shows a host path.
  [[nodiscard]] std::vector<std::string> aliases(std::string_view host_path) const;

  // Follows links as the sandbox would, so that none leads out of its root.
  [[nodiscard]] Place resolve(std::string_view path, Place from = {}) const;
  // A relative pattern starts at `folder`. See base/glob.hpp.
  [[nodiscard]] Matches glob(std::string_view pattern, std::string_view folder,
                             bool walks = true) const;

 private:
  std::map<std::string, std::string> shown_{{"/", "/"}};
  std::map<std::string, std::shared_ptr<workspace::Stack>> layered_;
};

}  // namespace sandlock::view
