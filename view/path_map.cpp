#include "view/path_map.hpp"

#include <dirent.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <ranges>
#include <span>

#include "base/fd.hpp"
#include "base/glob.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "workspace/stack.hpp"

namespace sandlock::view {
namespace {

using workspace::Stack;
using Parts = std::span<const std::string_view>;

constexpr int kMostLinks = 40;

// The name that a part stands for, unless it has a wildcard that is not escaped.
std::optional<std::string> plain_name(std::string_view part) {
  std::string name;
  for (size_t at = 0; at < part.size(); ++at) {
    if (part[at] == '\\' && at + 1 < part.size()) {
      ++at;
    } else if (has_wildcard(part.substr(at, 1))) {
      return std::nullopt;
    }
    name += part[at];
  }
  return name;
}

std::string with_parts(std::string path, Parts parts) {
  for (const std::string_view part : parts) path = join_path(path, part);
  return path;
}

Place descend(const PathMap& map, const Place& at, const std::string& name, Parts rest,
              Matches& matches) {
  Place next = map.resolve(name, at);
  if (next.links.size() == at.links.size()) return next;
  const auto known = std::ssize(at.links);
  matches.detours.insert(matches.detours.end(), next.links.begin() + known, next.links.end());
  matches.detours.push_back(with_parts(next.path, rest));
  matches.starts.emplace_back(next.path, with_parts("/", rest).substr(1));
  return next;
}

void expand(const PathMap& map, const Place& at, Parts parts, Matches& matches) {
  if (at.kind == Place::Kind::Closed || (parts.empty() && at.exists()))
    matches.places.push_back(at);
  if (parts.empty() || at.kind != Place::Kind::Folder) return;
  const Parts rest = parts.subspan(1);
  if (const auto name = plain_name(parts.front())) {
    expand(map, descend(map, at, *name, rest, matches), rest, matches);
    return;
  }
  const bool any_depth = parts.front() == "**";
  if (any_depth) {
    expand(map, at, rest, matches);
    if (rest.empty() || at.path == "/proc" || !matches.walks) return;
    ++matches.folders_walked;
  }

  std::vector<std::string> names;
  Fd listing = open_path(map.host(at.path), O_RDONLY | O_DIRECTORY);
  const auto consider = [&](const char* name, unsigned char type) {
    struct stat info{};
    if (any_depth && type == DT_UNKNOWN &&
        fstatat(listing.get(), name, &info, AT_SYMLINK_NOFOLLOW) == 0) {
      type = IFTODT(info.st_mode);
    }
    if (any_depth ? type == DT_DIR : name_matches(parts.front(), name)) names.emplace_back(name);
  };
  if (listing ? !for_each_entry(listing.get(), consider) : errno != ENOENT && errno != ENOTDIR) {
    matches.places.push_back({at.path, Place::Kind::Closed, at.trail, at.links});
  }
  for (const std::string& name : map.layered_names(map.host(at.path))) {
    std::erase(names, name);
    struct stat info{};
    if (lstat(map.stored(map.host(join_path(at.path, name))).c_str(), &info) == 0)
      consider(name.c_str(), IFTODT(info.st_mode));
  }
  // A mount point need not exist on the host.
  for (const std::string& inside : map.shown() | std::views::keys) {
    if (inside == at.path || !is_within(inside, at.path)) continue;
    const std::string name(split(rebase(inside, at.path, "/"), '/')[1]);
    if (std::ranges::find(names, name) == names.end()) consider(name.c_str(), DT_DIR);
  }
  listing.reset();
  for (const std::string& name : names) {
    const Parts left = any_depth ? parts : rest;
    expand(map, descend(map, at, name, left, matches), left, matches);
  }
}

// As a Stack takes it.
std::string path_below(const std::string& folder, const std::string& path) {
  return path == folder ? "." : rebase(path, folder, "/").substr(1);
}

}  // namespace

PathMap PathMap::of_host() const {
  PathMap host;
  host.layered_ = layered_;
  return host;
}

std::string PathMap::stored(const std::string& host_path) const {
  for (const auto& [folder, layers] : layered_) {
    if (!is_within(host_path, folder)) continue;
    const std::string path = path_below(folder, host_path);
    const std::optional<Stack::Found> found = layers->find(path);
    if (!found) return layers->hides(parent_path(path)) ? "" : host_path;
    return found->entry.is_whiteout() ? "" : layers->stored(*found, path);
  }
  return host_path;
}

std::vector<std::string> PathMap::layered_names(const std::string& host_path) const {
  for (const auto& [folder, layers] : layered_) {
    if (is_within(host_path, folder)) return layers->names(path_below(folder, host_path));
  }
  return {};
}

const std::string& PathMap::mount_of(std::string_view inside) const {
  // Backwards, a longer prefix comes first.
  const auto found = std::find_if(shown_.rbegin(), shown_.rend(), [&](const auto& entry) {
    return is_within(inside, entry.first);
  });
  return found->first;
}

std::string PathMap::host(std::string_view inside) const {
  const std::string& mount = mount_of(inside);
  return rebase(inside, mount, shown_.at(mount));
}

std::string PathMap::beneath(const std::string& mount_point) const {
  const std::string folder = parent_path(mount_point);
  return rebase(mount_point, folder, host(folder));
}

std::vector<std::string> PathMap::aliases(std::string_view host_path) const {
  std::vector<std::string> found;
  for (const auto& [inside, source] : shown_) {
    if (!is_within(host_path, source)) continue;
    std::string alias = rebase(host_path, source, inside);
    if (host(alias) == host_path) found.push_back(std::move(alias));
  }
  return found;
}

Place PathMap::resolve(std::string_view path, Place from) const {
  std::vector<std::string> pending;
  const auto push = [&](std::string_view more) {
    if (more.starts_with('/')) from.path = "/";
    const auto names = split(more, '/');
    pending.insert(pending.end(), names.rbegin(), names.rend());
  };
  push(path);
  for (int links = 0; !pending.empty() && from.kind != Place::Kind::Closed;) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    if (name.empty() || name == ".") continue;
    const std::string next = name == ".." ? parent_path(from.path) : join_path(from.path, name);
    const std::string file = from.kind == Place::Kind::Folder ? stored(host(next)) : "";
    struct stat info{};
    if (from.kind != Place::Kind::Folder) {
      from.kind = Place::Kind::Missing;
    } else if (lstat(file.c_str(), &info) != 0) {
      const int error = errno;
      const bool leads_to_mount = std::ranges::any_of(
          shown_, [&](const auto& entry) { return is_within(entry.first, next); });
      if (!leads_to_mount) from.kind = error == ENOENT ? Place::Kind::Missing : Place::Kind::Closed;
      if (from.kind == Place::Kind::Closed) break;
    } else if (S_ISLNK(info.st_mode) && ++links <= kMostLinks) {
      from.trail.push_back(next);
      from.links.push_back(next);
      push(read_link(file).value_or(name));
      continue;
    } else if (S_ISDIR(info.st_mode)) {
      from.trail.push_back(next);
    } else {
      from.kind = S_ISLNK(info.st_mode) ? Place::Kind::Missing : Place::Kind::File;
    }
    from.path = next;
  }
  return from;
}

Matches PathMap::glob(std::string_view pattern, std::string_view folder, bool walks) const {
  std::vector<std::string_view> all = split(pattern, '/');
  std::erase(all, "");
  Matches matches{.base = resolve(pattern.starts_with('/') ? "/" : folder), .walks = walks};
  Parts parts = all;
  for (; !parts.empty(); parts = parts.subspan(1)) {
    const auto name = plain_name(parts.front());
    if (!name) break;
    matches.base = descend(*this, matches.base, *name, parts.subspan(1), matches);
  }
  matches.pattern = with_parts(matches.base.path, parts);
  matches.starts.emplace_back(matches.base.path, with_parts("/", parts).substr(1));
  expand(*this, matches.base, parts, matches);
  return matches;
}

}  // namespace sandlock::view
