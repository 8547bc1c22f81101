// Paths that git would obey, and that do not exist. No mount can guard those.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/fd.hpp"

namespace sandlock::project {

// All paths are absolute, and the part of each that exists is free of links and pinned.
class Vacancies {
 public:
  Vacancies() = default;
  Vacancies(const Vacancies&) = delete;
  Vacancies& operator=(const Vacancies&) = delete;
  ~Vacancies() { release(); }

  // Makes it as an empty folder, which can be guarded, until `release`. git takes no
  // notice of one. False if it cannot be made.
  bool fill_with_folder(const std::string& path);
  // Keeps the sandbox that made such a folder from removing it under us.
  void hold(const std::string& folder);
  void release();

  // Whatever appears there is to be renamed.
  void keep_empty(const std::string& path);
  [[nodiscard]] bool any() const { return !watched_.empty(); }
  // Readable when something may have appeared. Empty if the host has no inotify to spare.
  [[nodiscard]] Fd open_watch() const;
  void set_aside_intruders();
  [[nodiscard]] std::vector<std::string> reports() const;

 private:
  struct Watched {
    std::string path;
    std::string folder;  // the deepest that exists on the way
  };

  void set_aside(const Watched& place);

  std::vector<Watched> watched_;
  std::vector<std::string> made_;  // parents first
  std::vector<Fd> held_;
  std::map<std::string, std::string> reports_;  // by path
};

}  // namespace sandlock::project
