#include "e2b/wire/paths.hpp"

#include <climits>

#include "base/path.hpp"
#include "base/text.hpp"
#include "e2b/wire/failure.hpp"

namespace sandlock::e2b {

std::string Places::resolve(std::string_view path) const {
  if (path.empty()) return start;
  if (path.size() >= PATH_MAX) refuse(cat("a path is longer than ", PATH_MAX - 1, " bytes"));
  if (path.find('\0') != std::string_view::npos) refuse("a path holds a NUL byte");
  const std::string_view first = path.substr(0, path.find('/'));
  const bool is_home = first == "~" || first == "~user";
  const std::string whole = is_home ? cat(home, path.substr(first.size())) : join_path(home, path);
  std::string normal = "/";
  for (const std::string_view name : split(whole, '/')) {
    if (name == "..") {
      normal = parent_path(normal);
    } else if (!name.empty() && name != ".") {
      normal = join_path(normal, name);
    }
  }
  return normal;
}

}  // namespace sandlock::e2b
