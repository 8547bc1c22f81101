#include "plan/belongings.hpp"

#include <algorithm>
#include <map>
#include <ranges>

#include "base/path.hpp"
#include "plan/installation.hpp"
#include "view/path_map.hpp"

namespace sandlock::plan {
namespace {

using confine::Mount;

bool is_allowed(const Plan& plan, const std::string& path, rules::Operation operation) {
  return plan.rules->decide(rules::PathAccess{path, operation, {}, /*is_public=*/true}).allowed();
}

size_t rank(const Program& program, const std::string& cwd) {
  const auto is_it = [&](const std::string& path) {
    return join_path(cwd, path) == program.found_as;
  };
  return std::ranges::find_if(program.paths, is_it) - program.paths.begin();
}

// The host's program, if it comes first on PATH and only a private place keeps it from being found.
std::optional<Program> find_covered(const Plan& plan, const Program& inside,
                                    const Environment& environment, const std::string& cwd) {
  Program outside = Program::find(inside.name, environment, cwd);
  if (!outside.file || rank(outside, cwd) > rank(inside, cwd)) return std::nullopt;
  const view::Place place = view::PathMap().resolve(outside.found_as);
  const auto is_covered = [&](const std::string& path) { return plan.privacy.covers(path); };
  if (!is_covered(place.path) && std::ranges::none_of(place.links, is_covered)) return std::nullopt;
  return outside;
}

class Bringer {
 public:
  Bringer(const Privacy& privacy, int root) : privacy_(privacy), root_(root) {}

  void bring_links(const view::Place& place) {
    for (const std::string& link : place.links) {
      const auto target = privacy_.covers(link) ? read_link(link) : std::nullopt;
      const Fd there = open_inside(root_, link, O_PATH | O_NOFOLLOW);
      if (target && (privacy_.redirects() != nullptr || read_link("", there.get()) != target))
        wanted_[link] = {Mount::Kind::Link, link, *target};
    }
  }

  void bring(const view::Place& place) {
    if (!privacy_.covers(place.path) || privacy_.holds_grant(place.path)) return;
    const Fd there = make_finder(privacy_, root_)(place.path);
    if (file_id(there.get()) == file_id(open_path(place.path, O_PATH).get())) return;
    wanted_[place.path] = {Mount::Kind::Bind, place.path, place.path, /*read_only=*/true};
    if (place.kind == view::Place::Kind::Folder) folders_.push_back(place.path);
  }

  [[nodiscard]] std::vector<Mount> steps() const {
    std::vector<Mount> steps;
    for (const auto& [path, mount] : wanted_) {
      const auto holds_it = [&, &path = path](const auto& folder) {
        return is_within(parent_path(path), folder);
      };
      if (std::ranges::any_of(folders_, holds_it)) continue;
      for (size_t end = path.find('/', 1); end != std::string::npos;
           end = path.find('/', end + 1)) {
        if (privacy_.covers(path.substr(0, end)))
          steps.push_back({Mount::Kind::Folder, path.substr(0, end)});
      }
      if (mount.kind == Mount::Kind::Bind) {
        const bool is_folder = std::ranges::count(folders_, path) > 0;
        steps.push_back({is_folder ? Mount::Kind::Folder : Mount::Kind::File, path});
      }
      steps.push_back(mount);
    }
    return steps;
  }

 private:
  const Privacy& privacy_;
  int root_;
  std::map<std::string, Mount> wanted_;
  std::vector<std::string> folders_;
};

}  // namespace

Program::Finder make_finder(const Privacy& privacy, int root) {
  if (const view::Redirects* redirects = privacy.redirects()) {
    return [redirects](const std::string& path) {
      return open_path(redirects->table()->locate(absolute_path(path)), O_PATH);
    };
  }
  return [root](const std::string& path) { return open_inside(root, path, O_PATH); };
}

Belongings find_belongings(const Plan& plan, int root, const std::string& name,
                           const Environment& environment, const std::string& cwd) {
  Belongings found{Program::find(name, environment, cwd, make_finder(plan.privacy, root))};
  const Privacy& privacy = plan.privacy;
  auto covered =
      privacy.shows_programs ? find_covered(plan, found.program, environment, cwd) : std::nullopt;
  const bool is_brought = covered && covered->file && !privacy.conceals(*covered->file);
  if (is_brought) found.program = std::move(*covered);
  const Program& program = found.program;
  const std::string& path = program.found_as;
  const bool is_systems = path.starts_with("/usr/") || path.starts_with("/bin/");
  if (!program.file || privacy.own_root || (is_systems && !is_brought)) return found;

  Installation needed = installation_of(path, environment, [&](const std::string& folder) {
    return !privacy.covers(folder) && is_allowed(plan, folder, rules::Operation::Create);
  });
  if (is_brought) {
    needed.ways.push_back(path);
    needed.parts.push_back(*program.file);
  }
  const view::PathMap host;
  Bringer bringer(privacy, root);
  for (const std::string& part : needed.parts) {
    const view::Place place = host.resolve(part);
    if (!place.exists() || !place.links.empty() || privacy.conceals(part)) continue;
    if (privacy.shows_programs) bringer.bring(place);
    if (!is_allowed(plan, part, rules::Operation::Execute)) found.paths.push_back(part);
  }
  for (const std::string& way : needed.ways) {
    if (privacy.shows_programs) bringer.bring_links(host.resolve(way));
  }
  found.mounts = bringer.steps();
  return found;
}

}  // namespace sandlock::plan
