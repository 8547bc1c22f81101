#include "policy/profile/marked_paths.hpp"

#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/fd.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "git/repository.hpp"
#include "git/user_config.hpp"
#include "sandlock/error.hpp"

namespace sandlock::profile {
namespace {

constexpr int kMostLinks = 16;

bool is_file(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

// HOME and the account's own, looked up once, and only if they are asked about.
class Homes {
 public:
  bool lie_in(const std::string& path) const {
    if (!real_) real_ = look_up();
    const auto is_inside = [&](const std::string& home) { return is_within(home, path); };
    return path == "/" || std::ranges::any_of(*real_, is_inside);
  }

 private:
  static std::vector<std::string> look_up() {
    std::vector<std::string> real;
    for (const auto& home : {home_folder(), account_home()}) {
      if (home && std::ranges::count(real, *home) == 0) {
        real.push_back(real_path(*home).value_or(*home));
      }
    }
    return real;
  }

  mutable std::optional<std::vector<std::string>> real_;
};

// The folder above each "bin" that the program is found in, on PATH and along its links.
std::vector<std::string> prefixes_of(const std::string& program, const Homes& homes) {
  std::vector<std::string> prefixes;
  const std::string search = environment("PATH").value_or("");
  for (const std::string_view folder : split(search, ':')) {
    std::string path = join_path(folder, program);
    if (!folder.starts_with('/') || access(path.c_str(), X_OK) != 0) continue;
    for (int links = 0; links < kMostLinks; ++links) {
      const std::string parent = parent_path(path);
      const auto real = real_path(parent);
      if (real && real->ends_with("/bin")) {
        std::string prefix = parent_path(*real);
        if (!homes.lie_in(prefix) && std::ranges::count(prefixes, prefix) == 0) {
          prefixes.push_back(std::move(prefix));
        }
      }
      const auto target = read_link(path);
      if (!target) break;
      path = join_path(parent, *target);
    }
    break;
  }
  return prefixes;
}

bool leaves(const std::string& folder, const std::string& path, const std::string& real) {
  if (covers_home(folder) || is_within(real, folder)) return false;
  for (std::string above = absolute_path(path); above != "/";) {
    above = parent_path(above);
    if (real_path(above) == folder) return true;
  }
  return false;
}

// The current folder is often writable, so a link in it may have been planted by an earlier run.
// The same goes for the rest of its work tree.
bool leaves_current_folder(const std::string& path, const std::string& real) {
  const auto here = real_path(".");
  if (!here || path.starts_with("../") || path == real) return false;
  const auto leaves_tree = [&](const git::Repository& one) { return leaves(one.top, path, real); };
  return leaves(*here, path, real) ||
         std::ranges::any_of(git::repositories_around(*here), leaves_tree);
}

bool has_line(const std::string& path, const std::vector<std::string>& globs) {
  if (globs.empty() || !is_file(path)) return false;
  const std::string text = read_file(path).value_or("");
  return std::ranges::any_of(split(text, '\n'), [&](std::string_view piece) {
    const std::string line(trim(piece));
    return !line.starts_with('#') && std::ranges::any_of(globs, [&](const std::string& glob) {
      return fnmatch(glob.c_str(), line.c_str(), FNM_CASEFOLD) == 0;
    });
  });
}

// Whether the rest of a glob matches anything below `folder`. A "**" is assumed to.
bool matches_anything(const std::string& folder, std::span<const std::string_view> parts) {
  if (parts.empty()) return faccessat(AT_FDCWD, folder.c_str(), F_OK, AT_SYMLINK_NOFOLLOW) == 0;
  const std::string part(parts.front());
  if (part == "**") return true;
  const auto below = [&](std::string_view name) {
    return matches_anything(cat(folder, '/', name), parts.subspan(1));
  };
  if (part.find_first_of("*?[\\") == std::string::npos) return below(part);
  const Fd listing = open_path(folder, O_RDONLY | O_DIRECTORY);
  // What cannot be listed may still hold a match, and dropping the rule would expose it.
  if (!listing) return errno != ENOENT && errno != ENOTDIR;
  std::vector<std::string> names;
  const bool whole = for_each_entry(listing.get(), [&](const char* name, unsigned char) {
    if (fnmatch(part.c_str(), name, 0) == 0) names.emplace_back(name);
  });
  return !whole || std::ranges::any_of(names, below);
}

bool is_selected(const std::string& path, const PathMarks& marks, bool is_glob) {
  if (marks.file_only && !is_file(path)) return false;
  if (is_glob) {
    return !marks.optional || matches_anything(path.starts_with('/') ? "/" : ".", split(path, '/'));
  }
  if (has_line(path, marks.unless)) return false;
  const auto real = real_path(path);
  if (!real) return !marks.optional;
  if (marks.refuse_home && covers_home(*real)) {
    throw PolicyError(cat(quote(*real), " would open your whole home folder, with its keys and ",
                          "start-up files; change to the project's own folder"));
  }
  return !marks.optional || !leaves_current_folder(path, *real);
}

// Nothing that lies in the folder itself, and nothing that a planted `.git` leads to.
std::vector<std::string> parts_of_repository(const std::string& path, GitPart part) {
  const auto folder = real_path(path);
  if (!folder) return {};
  const std::vector<git::Repository> around = git::repositories_around(*folder);
  if (around.empty() || covers_home(around.front().top) || !around.front().is_proven()) return {};
  const std::string& found = part == GitPart::Tree ? around.front().top : around.front().common_dir;
  if (is_within(found, *folder) || covers_home(found)) return {};
  return {found};
}

std::vector<std::string> parts_of_config(const std::string& path) {
  std::vector<std::string> parts = git::readable_parts(absolute_path(path), absolute_path("."));
  std::erase_if(
      parts, [](const std::string& part) { return covers_home(real_path(part).value_or(part)); });
  return parts;
}

}  // namespace

bool covers_home(const std::string& path) {
  return Homes().lie_in(path);
}

std::vector<std::string> select_paths(const std::string& path, const PathMarks& marks, bool is_glob,
                                      KnownPrefixes& known) {
  std::vector<std::string> paths;
  if (marks.git == GitPart::Tree || marks.git == GitPart::Data)
    return parts_of_repository(path, marks.git);
  if (marks.beside.empty()) paths.push_back(path);
  const Homes homes;
  for (const std::string& program : marks.beside) {
    if (!known.contains(program)) known[program] = prefixes_of(program, homes);
    const std::vector<std::string>& prefixes = known[program];
    for (const std::string& prefix : prefixes) {
      // A link chose the later ones, and may have chosen a folder that a sandbox has filled.
      const std::string one = join_path(prefix, path);
      if (std::ranges::count(paths, one) > 0) continue;
      if (&prefix == &prefixes.front() || is_within(real_path(one).value_or(one), prefix))
        paths.push_back(one);
    }
  }
  if (paths.empty() && !marks.optional) {
    throw PolicyError(cat(quote(marks.beside.front()), " is in no bin folder on PATH"));
  }
  if (marks.git == GitPart::Config && !paths.empty()) paths = parts_of_config(paths.front());
  std::erase_if(paths, [&](const std::string& one) { return !is_selected(one, marks, is_glob); });
  return paths;
}

}  // namespace sandlock::profile
