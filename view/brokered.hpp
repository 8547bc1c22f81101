// What the broker needs to keep the guards and the private places in place of mounts.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "rules/guards.hpp"
#include "view/path_map.hpp"
#include "view/redirects.hpp"

namespace sandlock::view {

// A name that a project guards wherever it appears, unless the sandbox made it.
struct MarkedName {
  std::string path;
  rules::Cover cover;
};

struct Brokered {
  rules::NamedGuards guards;
  PathMap map;  // from the view's paths to the host's
  // The first such name on the way to a path of the host's. Null if this is no project.
  std::function<std::optional<MarkedName>(const std::string&)> find_marked_name;
  std::shared_ptr<Redirects> redirects;  // null if there are no private places, or mounts give them
  bool own_terminals = false;
  std::string empty_folder;  // for a view with no mounts
  bool checks_exec = false;  // a program may be closed, though Landlock would run it
};

}  // namespace sandlock::view
