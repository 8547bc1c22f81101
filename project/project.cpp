#include "project/project.hpp"

#include <unistd.h>

#include <algorithm>
#include <iterator>

#include "base/path.hpp"
#include "base/text.hpp"
#include "policy/profile/marked_paths.hpp"
#include "project/secrets.hpp"
#include "sandlock/error.hpp"

namespace sandlock::project {
namespace {

using confine::Cover;
using view::Place;

constexpr size_t kMostNamed = 10;

bool lies_in_workdir(const view::Draft& draft, const std::string& host) {
  return draft.workdir && is_within(host, draft.map.host(draft.workdir->path));
}

void warn_of_layout(const git::Repository& repository, view::Draft& draft) {
  if (repository.git_dir.empty() || profile::covers_home(repository.top)) return;
  const std::string& common = repository.common_dir;
  if (repository.git_dir != common && parent_path(repository.git_dir) != common + "/worktrees") {
    draft.warnings.push_back(cat(quote(repository.git_dir + "/commondir"),
                                 " makes git take its config and hooks from another folder; unless "
                                 "you made it, delete it before you run git"));
  } else if (!draft.is_granted(common) && !repository.is_proven()) {
    draft.warnings.push_back(cat(
        quote(repository.top + "/.git"), " leads to ", quote(common), ", which does not name ",
        "this folder as its own and is not granted; if it is yours, add -w ", shell_quote(common)));
  }
}

}  // namespace

bool has_nothing_to_guard(const std::string& folder) {
  const Survey found = survey({folder});
  const Obeyed obeyed = find_obeyed(folder, found);
  return obeyed.repositories.empty() && obeyed.paths.empty() && found.closed.empty() &&
         find_secrets(found.env_names, {}).paths.empty();
}

Project::Project(view::Draft& draft, view::Guards& guards)
    : folder_(absolute_path(".")), tops_{folder_}, exceptions_(guards.exceptions()) {
  const std::vector<git::Repository> around = git::repositories_around(folder_);
  for (const git::Repository& repository : around) {
    // A bare repository may hold its worktrees.
    for (const std::string& top : {repository.top, repository.common_dir}) {
      const bool is_above = !top.empty() && is_within(folder_, top) && !profile::covers_home(top);
      if (is_above && draft.is_granted(top)) tops_.insert(top);
    }
  }
  if (draft.workdir) {
    workdir_ = draft.map.host(draft.workdir->path);
    tops_.insert(workdir_);
  }
  if (!around.empty()) {
    const git::Repository& nearest = around.front();
    warn_of_layout(nearest, draft);
    // Commits would outlast a workspace that is thrown away.
    const bool has_workspace =
        lies_in_workdir(draft, folder_) ||
        (draft.workdir && !nearest.top.empty() && is_within(workdir_, nearest.top));
    if (has_workspace && !nearest.git_dir.empty() && !lies_in_workdir(draft, nearest.common_dir)) {
      guards.add_path(Cover::Frozen, nearest.common_dir);
    }
  }
  const Survey found = survey(tops_);
  const Obeyed obeyed = find_obeyed(folder_, found);
  protect(obeyed, draft, guards);
  hide_secrets(found, obeyed, draft, guards);

  first_dangers_ = obeyed.dangers;
  first_closed_ = found.closed;
  first_names_ = found.env_names;
  first_names_.insert(found.obeyed.begin(), found.obeyed.end());
  for (const rules::Grant& grant : draft.grants) {
    const std::string host = draft.map.host(grant.path);
    if (grant.level == rules::Level::Write && draft.is_writable(host)) writable_.push_back(host);
  }
}

std::function<std::optional<view::MarkedName>(const std::string&)> Project::marked_names() const {
  return [tops = tops_, known = first_names_](const std::string& path) {
    std::optional<view::MarkedName> marked;
    const auto found = find_surveyed_name(tops, path);
    if (!found || known.contains(*found)) return marked;
    if (!is_env_name(last_name(*found))) {
      marked = {*found, Cover::Frozen};
    } else if (!is_template(*found)) {
      marked = {*found, Cover::Hidden};
    }
    return marked;
  };
}

void Project::hide_secrets(const Survey& found, const Obeyed& obeyed, view::Draft& draft,
                           view::Guards& guards) const {
  const Secrets secrets = find_secrets(found.env_names, obeyed.repositories);
  for (const std::string& path : secrets.paths) {
    const auto real = real_path(path);
    if (!real || !is_within(folder_, *real)) guards.add_path(Cover::Hidden, path);
  }
  // Or it could be made to look like a venv.
  for (const std::string& path : secrets.mixed_folders) guards.add_path(Cover::Frozen, path);
  // A run could close a folder so that the next one misses its secrets, and then open it again.
  for (const std::string& path : found.closed) guards.add_closed_folder(Cover::Hidden, path);
  for (const std::string& path : secrets.edited) {
    if (guards.cover_of(path) != Cover::Hidden) continue;
    draft.warnings.push_back(
        cat(quote(path),
            " has local edits and is hidden, so `git commit -a` would record it as empty; ",
            "prevent that with `git update-index --skip-worktree ", shell_quote(path), '`'));
  }
}

void Project::note_vacancy(const Place& place, const view::Draft& draft, view::Guards& guards) {
  if (place.kind != Place::Kind::Missing || !draft.is_writable(place.path) ||
      guards.cover_of(place.path) != Cover::Open || exceptions_.covers(place.path)) {
    return;
  }
  guards.withhold(place.path);
  if (!lies_in_workdir(draft, place.path)) vacancies_.keep_empty(place.path);
}

void Project::protect(const Obeyed& obeyed, view::Draft& draft, view::Guards& guards) {
  const view::PathMap host;
  const auto is_writable = [&](const Place& place) {
    return draft.may_be_written(place.path) ||
           std::ranges::any_of(place.links,
                               [&](const auto& link) { return draft.is_writable(link); });
  };
  const auto freeze = [&](const std::string& path) {
    const Place place = host.resolve(path);
    // Never the project itself, though hooks may lie at its very top.
    if (is_writable(place) && !is_within(folder_, place.path)) guards.add_path(Cover::Frozen, path);
  };
  const auto is_open = [&](const Place& place) {
    return draft.is_writable(place.path) && !lies_in_workdir(draft, place.path) &&
           guards.cover_of(place.path) == Cover::Open && !exceptions_.covers(place.path);
  };

  for (const std::string& path : obeyed.paths) {
    // git itself makes some of these when it is told to, and takes no notice of them until then.
    if (!draft.by_name || host.resolve(path).kind != Place::Kind::Missing) freeze(path);
  }
  // Or `git worktree prune` would take them for deleted.
  draft.phantoms = obeyed.other_markers;
  for (const std::string& path : obeyed.configs) {
    const Place place = host.resolve(path);
    if (place.kind == Place::Kind::File && place.path == path && is_open(place)) {
      open_configs_.push_back(path);
    }
  }
  for (const std::string& path : obeyed.hook_folders) {
    const Place place = host.resolve(path);
    if (!draft.by_name && is_open(place) && vacancies_.fill_with_folder(place.path)) {
      vacancies_.hold(place.path);
    }
    freeze(path);
  }
  for (const std::string& path : obeyed.git_files) freeze(path);
  for (const auto* paths : {&obeyed.git_dirs, &obeyed.hook_folders, &obeyed.git_files}) {
    for (const std::string& path : *paths) {
      if (!is_writable(host.resolve(path)) || exceptions_.covers(path)) continue;
      const Place place = guards.pin(path);
      if (paths != &obeyed.git_dirs) note_vacancy(place, draft, guards);
    }
  }
}

// By name alone, so any new repository counts.
std::set<std::string> Project::find_obeyed_in(std::span<const Change> pending) const {
  std::set<std::string> found;
  for (const auto& [kind, name] : pending) {
    const std::string path = join_path(workdir_, name);
    if (kind == 'D' || exceptions_.covers(path)) continue;
    const auto surveyed = find_surveyed_name(tops_, path);
    if (surveyed && is_obeyed(last_name(*surveyed))) found.insert(quote(*surveyed));
    if (last_name(path) == ".git" && kind == 'A') found.insert(quote(path));
  }
  return found;
}

std::vector<std::string> Project::review(std::span<const Change> pending) {
  vacancies_.set_aside_intruders();
  vacancies_.release();
  std::vector<std::string> reports = vacancies_.reports();
  std::vector<std::string> named;
  std::ranges::copy(find_obeyed_in(pending), std::back_inserter(named));
  try {
    const Survey found = survey(tops_);
    std::map<std::string, std::string> dangers = find_obeyed(folder_, found).dangers;
    for (const std::string& path : found.closed) {
      if (!first_closed_.contains(path)) dangers[cat("whatever is in ", quote(path))] = path;
    }
    for (const auto& [phrase, path] : dangers) {
      const std::string real = real_path(path).value_or(path);
      const auto holds_it = [&, &path = path](const std::string& top) {
        return is_within(path, top) || is_within(real, top);
      };
      if (!first_dangers_.contains(phrase) && std::ranges::any_of(writable_, holds_it) &&
          !exceptions_.covers(path)) {
        named.emplace_back(phrase.substr(0, phrase.find('\0')));
      }
    }
  } catch (const Error& error) {
    reports.push_back(cat("the project could not be checked for new hooks: ", error.what()));
  }
  if (named.empty()) return reports;
  if (named.size() > kMostNamed) {
    const size_t more = named.size() - kMostNamed;
    named.resize(kMostNamed);
    named.push_back(cat("and ", more, " more"));
  }
  reports.push_back(
      cat("new since the run began, and obeyed outside the sandbox; read it before you "
          "run git, an editor or an agent here: ",
          join(named, ", ")));
  return reports;
}

}  // namespace sandlock::project
