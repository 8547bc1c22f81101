#include "plan/home_plan.hpp"

#include <algorithm>
#include <array>

#include "base/glob.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "git/config.hpp"
#include "git/user_config.hpp"
#include "plan/program.hpp"
#include "sandlock/error.hpp"

namespace sandlock::plan {

std::shared_ptr<project::PrivateHome> plan_home(view::Draft& draft, view::Guards& guards) {
  if (!draft.home) return nullptr;
  try {
    auto home = std::make_shared<project::PrivateHome>();
    for (auto& [path, layer] : draft.home->caches) layer = home->layer_for(path);
    draft.home->folder = home->folder();
    guards.shield(home->store());
    return home;
  } catch (const SandboxError& error) {
    draft.warnings.push_back(cat("the private home will not last: ", error.what()));
    return nullptr;
  }
}

void plan_git_config(const Policy& policy, const project::PrivateHome& home, view::Draft& draft,
                     const view::Guards& guards) {
  const auto is_granted = [&](const std::string& path) {
    const auto real = real_path(path);
    return real && draft.is_granted(*real);
  };
  const auto is_closed = [&](const std::string& path) {
    return guards.cover_of(real_path(path).value_or(path)) >= confine::Cover::Hidden;
  };
  const std::string own = home_folder().value_or("");
  const std::array key_folders{draft.map.resolve(own + "/.gnupg").path,
                               draft.map.resolve(own + "/.ssh").path};
  const bool has_keys =
      !policy.unix_allow.empty() ||
      std::ranges::any_of(draft.grants, [&](const rules::Grant& grant) {
        return is_within(grant.path, key_folders[0]) || is_within(grant.path, key_folders[1]);
      });
  home.put_file(".gitconfig",
                git::copy_global_config(absolute_path("."), {is_granted, is_closed, has_keys}));

  for (const std::string& file : git::global_config_files()) {
    const view::Place place = draft.map.resolve(file);
    if (!is_within(file, own)) continue;
    const size_t dropped = std::erase_if(draft.grants, [&](const rules::Grant& grant) {
      return grant.path == place.path && grant.level == rules::Level::Read;
    });
    // If the file is a link, that must not take the copy's place either.
    const std::string name =
        draft.map.resolve(parent_path(file)).path + file.substr(file.rfind('/'));
    if (dropped > 0) draft.links.erase(name);
  }
}

void put_home_files(const Policy& policy, const project::PrivateHome* home) {
  if (home == nullptr && !policy.home_files.empty()) {
    throw PolicyError("--home-file needs a private home that lasts; set XDG_STATE_HOME");
  }
  Environment files;
  set_variables(files, policy.home_files);  // so that the last for each path wins
  for (const std::string& file : files) {
    home->put_file(file.substr(0, file.find('=')), file.substr(file.find('=') + 1));
  }
}

void warn_of_guarded_home_files(const Policy& policy, view::Draft& draft) {
  if (!draft.home) return;
  for (const std::string& file : policy.home_files) {
    const std::string path = join_path(draft.home->path, file.substr(0, file.find('=')));
    const auto covers = [&](const std::string& pattern) {
      return pattern_covers(draft.map.glob(pattern, draft.cwd, /*walks=*/false).pattern, path);
    };
    if (draft.is_private(path) && std::ranges::any_of(policy.fs_protected, covers)) {
      draft.warnings.push_back(cat("--fs-protect does not cover ", quote(path), ", which is the ",
                                   "private home's; show a file there with --fs-mount and :ro"));
    }
  }
}

std::vector<std::string> stray_variables(const view::Draft& draft) {
  std::vector<std::string> names;
  if (!draft.home) return names;
  for (const char* name :
       {"XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"}) {
    const auto value = environment(name);
    if (!value || !value->starts_with('/')) continue;
    const std::string path = draft.map.resolve(*value).path;
    if (!is_within(path, draft.home->path) && !draft.is_granted(draft.map.host(path))) {
      names.emplace_back(name);
    }
  }
  return names;
}

}  // namespace sandlock::plan
