// What the host would run, or take orders from, if a workload could write it.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "git/repository.hpp"
#include "project/survey.hpp"

namespace sandlock::project {

// Paths are absolute, and may hold links.
struct Obeyed {
  std::vector<git::Repository> repositories;
  std::set<std::string> paths;          // to protect if they exist
  std::set<std::string> git_files;      // the same, and git would obey one that appeared
  std::set<std::string> hook_folders;   // likewise
  std::set<std::string> git_dirs;       // as they are named; they must stay where they are
  std::set<std::string> configs;        // of repositories, which everyday commands change
  std::set<std::string> other_markers;  // the `.git` of each other worktree
  // Each thing that can run a program, as a phrase for people, and the path that holds it. The
  // tail after a NUL only tells two apart.
  std::map<std::string, std::string> dangers;
};

// For a run that starts in `folder`.
Obeyed find_obeyed(const std::string& folder, const Survey& survey);

}  // namespace sandlock::project
