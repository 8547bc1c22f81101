#include "project/obeyed.hpp"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/path.hpp"
#include "base/text.hpp"
#include "git/keys.hpp"

namespace sandlock::project {
namespace {

using git::Repository;

constexpr int kDeepestModule = 8;
// Hook managers install a stub, which runs what these say.
constexpr std::string_view kHookSources =
    ".husky .lefthook .lefthook.yaml .lefthook.yml .overcommit.yml .pre-commit-config.yaml "
    ".pre-commit-config.yml lefthook-local.yml lefthook.toml lefthook.yaml lefthook.yml";

bool is_regular(const std::string& path) {
  struct stat info{};
  return stat(path.c_str(), &info) == 0 && S_ISREG(info.st_mode);
}

std::vector<FolderEntry> entries_of(const std::string& folder) {
  return list_folder(folder).value_or(std::vector<FolderEntry>());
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
    add_with_links(path);
    found.dangers[quote(path)] = path;
  }

  void add_work_tree(const std::string& top) {
    if (auto repository = Repository::of_work_tree(top)) add(*repository);
  }

  void add(const Repository& repository) {
    if (!seen_.emplace(repository.top, repository.git_dir).second) return;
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
    std::vector<std::string> submodules;
    if (!repository.top.empty()) {
      repository.for_each_tracked([&](const git::Tracked& file) {
        if (file.is_submodule) submodules.push_back(cat(repository.top, '/', file.path));
      });
    }
    for (const std::string& path : submodules) {
      const auto real = real_path(path);
      if (real && is_within(*real, repository.top)) add_work_tree(*real);
    }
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
        // Whole, or `git worktree prune` would take a folder that it cannot see for deleted.
        found.paths.insert(path);
        note_redirection(Repository::of_git_dir(path));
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
  void add_with_links(const std::string& path) {
    found.paths.insert(path);
    for (const auto& [name, type] : entries_of(path)) {
      if (type == DT_LNK) found.paths.insert(join_path(path, name));
    }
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

  void add_config(const Repository& repository) {
    const git::Config own = repository.own_config();
    found.git_files.insert(own.files.begin(), own.files.end());
    for (const auto& [entry, file] : own.lines) {
      if (git::runs_nothing(entry)) continue;
      found.dangers[cat(quote(git::printable_key(entry)), " in ", quote(file), '\0',
                        entry.value.value_or(""))] = file;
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
      if (name.find('.') != std::string::npos) continue;  // a sample; no hook has a dot
      const std::string hook = join_path(folder, name);
      if (type == DT_LNK) found.git_files.insert(hook);
      found.dangers[quote(hook)] = hook;
      installed = true;
    }
    if (!installed || repository.top.empty()) return;
    for (const std::string_view name : words(kHookSources)) {
      add_with_links(join_path(repository.top, name));
    }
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
      if (is_script && is_regular(path)) found.paths.insert(path);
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
