// The folder that holds one server's sandbox homes.
#pragma once

#include <string>

#include "base/fd.hpp"
#include "sandlock/policy.hpp"

namespace sandlock::e2b {

// It is locked for as long as its server lives, which is how a later one tells that it is stale.
class Homes {
 public:
  // Removes what dead servers have left, and makes the folder where `ceiling` grants nothing.
  explicit Homes(const Policy& ceiling);
  Homes(const Homes&) = delete;
  Homes& operator=(const Homes&) = delete;
  ~Homes() { remove(); }

  [[nodiscard]] const std::string& path() const { return path_; }
  // Whether every place lay inside a grant. It is then in /tmp, which only a private /tmp hides.
  [[nodiscard]] bool exposed() const { return exposed_; }
  void remove() const;

 private:
  std::string path_;
  bool exposed_ = false;
  Fd lock_;
};

}  // namespace sandlock::e2b
