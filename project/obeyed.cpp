#include "project/obeyed.hpp"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/glob.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "git/keys.hpp"
#include "sandlock/error.hpp"

namespace sandlock::project {
namespace {

using git::Repository;

constexpr int kDeepestModule = 8;
constexpr size_t kMostRepositories = 2000;
// Hook managers install a stub, which runs what these say.
constexpr std::string_view kHookSources =
    ".husky .lefthook .lefthook.yaml .lefthook.yml .overcommit.yml .pre-commit-config.yaml "
    ".pre-commit-config.yml lefthook-local.yml lefthook.toml lefthook.yaml lefthook.yml";

bool is_regular(const std::string& path) {
  struct stat info{};
  return stat(path.c_str(), &info) == 0 && S_ISREG(info.st_mode);
}

bool is_hook(const std::string& name) {
  const auto hooks = words(
      "applypatch-msg commit-msg fsmonitor-watchman p4-* post-* pre-* prepare-commit-msg "
      "proc-receive push-to-checkout reference-transaction sendemail-validate update");
  return name.find('.') == std::string::npos &&
         std::ranges::any_of(hooks,
                             [&](std::string_view glob) { return name_matches(glob, name); });
}

class ObeyedFinder {
 public:
  explicit ObeyedFinder(std::string folder) : folder_(std::move(folder)) {
    std::vector<std::string> files = git::global_config_files();
    files.push_back(git::system_config_file());
    shared_config_ = git::read_config(files);
    found.git_files.insert(shared_config_.files.begin(), shared_config_.files.end());
  }

  void add_tool_file(const std::string& path) {
    if (is_within(folder_, path) || access(path.c_str(), F_OK) != 0) return;
    found.paths.insert(path);
    found.dangers[quote(path)] = path;
    for (const auto& [name, type] : entries_of(path)) {
      if (type == DT_LNK) found.paths.insert(join_path(path, name));
    }
  }

  void add_work_tree(const std::string& top) {
    if (auto repository = Repository::of_work_tree(top)) add(*repository);
  }

  void add(const Repository& repository) {
    if (!seen_.emplace(repository.top, repository.git_dir).second) return;
    require_few(seen_.size());
    found.repositories.push_back(repository);
    // In a worktree or a submodule, this file says where the hooks and config are.
    if (const std::string marker = repository.top + "/.git";
        !repository.top.empty() && is_regular(marker)) {
      found.paths.insert(marker);
    }
    if (repository.named_as.empty()) return;
    found.git_dirs.insert(repository.named_as);
    if (repository.git_dir.empty()) {
      found.git_files.insert(repository.named_as);
      return;
    }
    add_git_dir(repository);
    add_config(repository);
    // `git status` enters each submodule, however deep it lies.
    if (!repository.top.empty()) add_submodules(repository);
    add_if_sibling(repository.top, repository);
    add_modules(repository.git_dir + "/modules", 0);
  }

  // Those of other worktrees, once all of ours are known.
  void add_other_worktrees() {
    for (const Repository& repository : std::vector(found.repositories)) {
      if (repository.common_dir.empty()) continue;
      const std::string folder = repository.common_dir + "/worktrees";
      for (const FolderEntry& entry : entries_of(folder)) {
        const std::string path = join_path(folder, entry.name);
        if (std::ranges::count(found.repositories, path, &Repository::git_dir) > 0) continue;
        if (const Repository other = Repository::of_git_dir(path); !other.git_dir.empty()) {
          add_other_worktree(other);
        }
      }
      // The main worktree's, as seen from a linked one.
      if (repository.common_dir != repository.git_dir) {
        const bool has_tree = repository.common_dir.ends_with("/.git");
        add(Repository::of_git_dir(repository.common_dir,
                                   has_tree ? parent_path(repository.common_dir) : ""));
      }
    }
  }

  Obeyed found;

 private:
  // git needs no listing to find a file, so a folder that gives none is guarded whole.
  std::vector<FolderEntry> entries_of(const std::string& folder) {
    auto entries = list_folder(folder);
    if (!entries && errno == EACCES) {
      found.paths.insert(folder);
      found.dangers[cat("whatever is in ", quote(folder))] = folder;
    }
    return std::move(entries).value_or(std::vector<FolderEntry>());
  }

  void add_submodules(const Repository& repository) {
    std::set<std::string> submodules;
    repository.for_each_tracked([&](const git::Tracked& file) {
      if (!file.is_submodule) return;
      // A split index keeps this one's name elsewhere.
      const std::string index = repository.git_dir + "/index";
      if (file.path.empty()) found.dangers[cat("a submodule in ", quote(index))] = index;
      submodules.insert(cat(repository.top, '/', file.path));
      require_few(submodules.size());
    });
    for (const std::string& path : submodules) {
      if (const auto real = real_path(path)) add_work_tree(*real);
    }
  }

  void require_few(size_t repositories) const {
    if (repositories <= kMostRepositories) return;
    throw PolicyError(cat(quote(folder_), " holds over ", kMostRepositories,
                          " repositories, too many to be checked; run in a folder below it"));
  }

  // A bare repository may hold its worktrees, which are then within the grant of git's data.
  void add_if_sibling(const std::string& top, const Repository& repository) {
    if (is_within(top, repository.common_dir) && !is_within(top, folder_)) found.paths.insert(top);
  }

  void add_other_worktree(const Repository& other) {
    note_redirection(other);
    found.git_files.insert(other.git_dir + "/commondir");
    found.paths.insert(other.git_dir + "/gitdir");
    add_keys(other);
    const std::string marker = real_path(other.recorded_marker()).value_or("");
    if (!marker.ends_with("/.git") || is_within(marker, folder_)) return;
    found.other_markers.insert(marker);
    add_if_sibling(parent_path(marker), other);
  }

  void note_redirection(const Repository& repository) {
    if (repository.git_dir == repository.common_dir ||
        parent_path(repository.git_dir) == repository.common_dir + "/worktrees") {
      return;
    }
    const std::string file = repository.git_dir + "/commondir";
    found.dangers[quote(file)] = file;
  }

  void add_git_dir(const Repository& repository) {
    found.git_dirs.insert(repository.common_dir);
    found.git_files.insert(repository.git_dir + "/commondir");
    found.paths.insert(repository.git_dir + "/gitdir");
    found.configs.insert(repository.common_dir + "/config");
    note_redirection(repository);
    add_hooks(repository.common_dir + "/hooks", repository);
  }

  git::Config add_keys(const Repository& repository) {
    git::Config own = repository.own_config();
    found.git_files.insert(own.files.begin(), own.files.end());
    // Without that extension git does not read it, and the user's own git may come to make it.
    if (own.values("extensions.worktreeconfig").empty()) {
      found.paths.insert(repository.git_dir + "/config.worktree");
      found.git_files.erase(repository.git_dir + "/config.worktree");
    }
    for (const std::string& file : own.faulty) found.dangers[quote(file)] = file;
    for (const auto* lines : {&own.includes, &own.lines}) {
      for (const auto& [entry, file] : *lines) {
        if (git::runs_nothing(entry)) continue;
        found.dangers[cat(quote(git::printable_key(entry)), " in ", quote(file), '\0', entry.key,
                          '=', entry.value.value_or(""))] = file;
      }
    }
    return own;
  }

  void add_config(const Repository& repository) {
    const git::Config own = add_keys(repository);
    if (const auto trees = own.values("core.worktree"); !trees.empty()) {
      const auto top = real_path(join_path(repository.git_dir, trees.back()));
      if (top) add(Repository::of_git_dir(repository.git_dir, *top));
    }
    // Hooks run at the top of the work tree, and a push to a repository runs them in its git
    // folder.
    const std::string& base = repository.top.empty() ? repository.git_dir : repository.top;
    for (const git::Config* config : std::array<const git::Config*, 2>{&shared_config_, &own}) {
      for (const std::string& value : config->values("core.hookspath")) {
        add_hooks(git::configured_path(value, base), repository);
      }
      for (const std::string& command : config->values(git::kCommandKeys))
        add_scripts(command, base);
    }
  }

  void add_hooks(const std::string& folder, const Repository& repository) {
    if (folder.empty() || real_path(folder) == "/dev/null") return;
    found.hook_folders.insert(folder);
    bool installed = false;
    for (const auto& [name, type] : entries_of(folder)) {
      if (!is_hook(name)) continue;
      const std::string hook = join_path(folder, name);
      // The folder's guard covers the others, unless it is the project's own.
      if (type == DT_LNK || is_within(folder_, real_path(folder).value_or(folder)))
        found.git_files.insert(hook);
      found.dangers[quote(hook)] = hook;
      installed = true;
    }
    if (!installed || repository.top.empty()) return;
    for (const std::string_view name : words(kHookSources)) {
      add_tool_file(join_path(repository.top, name));
    }
    if (parent_path(folder).ends_with("/.husky")) add_tool_file(parent_path(folder));
  }

  // The files that a command line names by a path.
  void add_scripts(std::string command, const std::string& base) {
    const auto is_shell_sign = [](char letter) {
      return std::string_view("!\"';|&()").find(letter) != std::string_view::npos;
    };
    std::ranges::replace_if(command, is_shell_sign, ' ');
    for (const std::string_view word : words(command)) {
      const std::string path = git::configured_path(word, base);
      const bool is_script = word.find('/') != std::string_view::npos || word.ends_with(".sh") ||
                             word.ends_with(".py") || word.ends_with(".js");
      if (is_script && is_regular(path))
        add_tool_file(real_path(parent_path(path)).value_or("") + path.substr(path.rfind('/')));
    }
  }

  // A submodule's name may hold slashes, and it need not be checked out.
  void add_modules(const std::string& folder, int depth) {
    for (const auto& [name, type] : entries_of(folder)) {
      const std::string path = join_path(folder, name);
      if (git::is_git_dir(path)) {
        const Repository module = Repository::of_git_dir(path);
        if (std::ranges::count(found.repositories, module.git_dir, &Repository::git_dir) == 0) {
          add(module);
        }
      } else if (type == DT_DIR && depth < kDeepestModule) {
        add_modules(path, depth + 1);
      }
    }
  }

  std::string folder_;
  git::Config shared_config_;
  std::set<std::pair<std::string, std::string>> seen_;
};

}  // namespace

Obeyed find_obeyed(const std::string& folder, const Survey& survey) {
  ObeyedFinder finder(folder);
  for (const std::string& path : survey.obeyed) finder.add_tool_file(path);
  for (const Repository& repository : git::repositories_around(folder)) finder.add(repository);
  for (const std::string& top : survey.work_trees) finder.add_work_tree(top);
  for (const std::string& path : survey.git_dirs) finder.add(Repository::of_git_dir(path));
  finder.add_other_worktrees();
  return std::move(finder.found);
}

}  // namespace sandlock::project
