#include "project/survey.hpp"

#include <dirent.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/path.hpp"
#include "base/text.hpp"

namespace sandlock::project {
namespace {

using Names = std::set<std::string_view>;

Names names_in(std::string_view text) {
  const auto list = words(text);
  return {list.begin(), list.end()};
}

// By name alone. A marker such as pyvenv.cfg could be planted, to keep the next run from a secret.
bool is_generated(std::string_view folder) {
  static const Names names = names_in(
      ".bundle .cache .direnv .git .gradle .mypy_cache .next .nox .nuxt .pixi .pnpm-store "
      ".pytest_cache .ruff_cache .svelte-kit .terraform .tox .turbo .venv .yarn __pycache__ "
      "bower_components build dist node_modules site-packages target vendor venv");
  return names.contains(folder);
}

void walk(const std::string& folder, int depth, Survey& found) {
  const auto entries = list_folder(folder);
  if (!entries) {
    if (errno == EACCES) found.closed.insert(folder);
    return;
  }
  const bool has_head = std::ranges::count(*entries, "HEAD", &FolderEntry::name) > 0;
  if (has_head && git::is_git_dir(folder)) found.git_dirs.insert(folder);
  for (const auto& [name, type] : *entries) {
    if (name == ".git") found.work_trees.insert(folder);
    if (is_obeyed(name)) found.obeyed.insert(join_path(folder, name));
    if (is_env_name(name)) {
      found.env_names.insert(join_path(folder, name));
    } else if (type == DT_DIR && depth < kSurveyDepth && !is_generated(name)) {
      walk(join_path(folder, name), depth + 1, found);
    }
  }
}

}  // namespace

bool is_env_name(std::string_view name) {
  return name.starts_with(".env");
}

// Each can name a command that the host runs once the folder is opened, entered or trusted.
bool is_obeyed(std::string_view name) {
  static const Names names = names_in(
      // Editors
      ".devcontainer .devcontainer.json .dir-locals.el .dir-locals-2.el .exrc .fleet .helix .idea "
      ".lazy.lua .nvim.lua .nvimrc .vimrc .vscode .zed "
      // Coding agents
      ".aider.conf.yml .amazonq .claude .codex .continue .cursor .gemini .kiro .mcp.json "
      ".opencode .qwen .roo .windsurf opencode.json opencode.jsonc "
      // Shells
      ".envrc .mise.local.toml .mise.toml mise.local.toml mise.toml");
  return names.contains(name) || name.ends_with(".code-workspace");
}

std::optional<std::vector<FolderEntry>> list_folder(const std::string& folder) {
  std::vector<FolderEntry> entries;
  const Fd listing = open_path(folder, O_RDONLY | O_DIRECTORY);
  const auto add = [&](const char* name, unsigned char type) {
    struct stat info{};
    if (type == DT_UNKNOWN && fstatat(listing.get(), name, &info, AT_SYMLINK_NOFOLLOW) == 0) {
      type = IFTODT(info.st_mode);
    }
    entries.push_back({name, type});
  };
  if (!listing || !for_each_entry(listing.get(), add)) return std::nullopt;
  return entries;
}

std::optional<std::string> find_surveyed_name(const std::set<std::string>& tops,
                                              const std::string& path) {
  for (const std::string& top : tops) {
    if (!is_within(path, top)) continue;
    size_t start = top == "/" ? 1 : top.size() + 1;
    for (int depth = 0; depth <= kSurveyDepth && start < path.size(); ++depth) {
      const size_t end = std::min(path.find('/', start), path.size());
      const std::string_view name = std::string_view(path).substr(start, end - start);
      if (is_env_name(name) || is_obeyed(name)) return path.substr(0, end);
      if (is_generated(name)) break;
      start = end + 1;
    }
  }
  return std::nullopt;
}

Survey survey(const std::set<std::string>& tops) {
  Survey found;
  for (const std::string& top : tops) walk(top, 0, found);
  return found;
}

}  // namespace sandlock::project
