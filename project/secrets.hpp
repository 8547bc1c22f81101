// Which of a project's `.env*` hold secrets.
#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "git/repository.hpp"

namespace sandlock::project {

struct Secrets {
  std::vector<std::string> paths;
  std::vector<std::string> mixed_folders;  // they hold tracked files, so each file was judged
  std::vector<std::string> edited;         // those that git tracks, and will see as emptied
};

// By its name, as `.env.example` is.
bool is_template(const std::string& path);

Secrets find_secrets(const std::set<std::string>& env_names,
                     std::span<const git::Repository> repositories);

}  // namespace sandlock::project
