// The private places where no mount can show them: each is a folder on the host, to which the
// broker leads every path.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <string>

#include "confine/view/view.hpp"
#include "view/path_map.hpp"

namespace sandlock::view {

// Safe from any thread.
class Redirects {
 public:
  struct Table {
    PathMap map;
    std::map<std::string, std::string> places;  // each folder on the host, and what it stands for
    std::set<std::string> caches;               // they are filled from the host's folder on demand

    // The name by which the sandbox knows a path of the host's.
    [[nodiscard]] std::string inside(const std::string& host) const;
    // Whether the kernel finds at this path what the sandbox should.
    [[nodiscard]] bool leaves_alone(const std::string& path) const;
    [[nodiscard]] bool leads_to_shown(const std::string& path) const;
    // Such a folder seems to exist, so it must before anything is made in it.
    void make_way(const std::string& path) const;
    [[nodiscard]] bool is_in_cache(const std::string& path) const;
    // The host's path for one of the sandbox's, with its links followed.
    [[nodiscard]] std::string locate(const std::string& path) const;
  };

  // The folders for places that need not last are made in `scratch`.
  explicit Redirects(std::string scratch) : scratch_(std::move(scratch)) {}

  // Does what these mounts would. Throws SandboxError.
  void add(std::span<const confine::Mount> steps);
  // Lets a path of the host's show through the private place that covers it, if one does.
  void show(const std::string& path);
  [[nodiscard]] std::shared_ptr<const Table> table() const;

 private:
  void take(Table& table, const confine::Mount& step) const;

  std::string scratch_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Table> table_ = std::make_shared<const Table>();
};

}  // namespace sandlock::view
