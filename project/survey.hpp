// One walk of a project, for the names that matter.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "git/repository.hpp"

namespace sandlock::project {

// How many folders below a top the walk goes.
inline constexpr int kSurveyDepth = 4;

struct Survey {
  std::set<std::string> env_names;  // each `.env*`, whatever it is
  std::set<std::string> closed;     // folders that could not be listed
  std::set<std::string> obeyed;     // by editors, coding agents and direnv
  std::set<std::string> work_trees;
  std::set<std::string> git_dirs;  // those that are not called `.git`
};

// The tops are free of links, and none is followed.
Survey survey(const std::set<std::string>& tops);

// The first name on the way to `path` that a survey would report as `.env*` or as obeyed, with the
// folders above it. Nothing is looked up.
std::optional<std::string> find_surveyed_name(const std::set<std::string>& tops,
                                              const std::string& path);
bool is_env_name(std::string_view name);
bool is_obeyed(std::string_view name);

struct FolderEntry {
  std::string name;
  unsigned char type;  // DT_*, but never DT_UNKNOWN
};
// Nothing, with errno set, if it cannot be listed.
std::optional<std::vector<FolderEntry>> list_folder(const std::string& folder);

}  // namespace sandlock::project
