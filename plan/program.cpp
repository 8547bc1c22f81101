#include "plan/program.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <unordered_map>

#include "base/path.hpp"
#include "base/text.hpp"

namespace sandlock::plan {
namespace {

constexpr std::string_view kDefaultPath = "/usr/local/bin:/usr/bin:/bin";

std::string_view name_of(std::string_view assignment) {
  return assignment.substr(0, assignment.find('='));
}

Environment own_environment() {
  Environment all;
  for (char** entry = environ; *entry != nullptr; ++entry) all.emplace_back(*entry);
  return all;
}

}  // namespace

void set_variables(Environment& environment, std::span<const std::string> assignments) {
  Environment added;
  for (const std::string& assignment : assignments) {
    if (assignment.find('=') != std::string::npos) {
      added.push_back(assignment);
    } else if (const char* ours =
                   std::getenv(assignment.c_str())) {  // NOLINT(concurrency-mt-unsafe)
      added.push_back(cat(assignment, '=', ours));
    }
  }
  if (added.empty()) return;
  std::unordered_map<std::string_view, const std::string*> last;  // each name's last assignment
  for (const std::string& assignment : added) last[name_of(assignment)] = &assignment;
  std::erase_if(environment, [&](const std::string& old) { return last.contains(name_of(old)); });
  for (const std::string& assignment : added) {
    if (last.at(name_of(assignment)) == &assignment) environment.push_back(assignment);
  }
}

Environment sandbox_environment(const Policy& policy, const std::string& tmpdir,
                                const std::string& cwd, std::span<const std::string> unset,
                                const Environment& of_image) {
  Environment environment;
  if (policy.image) {
    set_variables(environment, Environment{"TERM"});
    set_variables(environment, of_image);
  } else if (policy.clean_env) {
    set_variables(environment, Environment{"PATH", "HOME", "USER", "TERM", "LANG"});
  } else {
    environment = own_environment();
    std::erase_if(environment, [&](const std::string& assignment) {
      return std::ranges::find(unset, name_of(assignment)) != unset.end();
    });
    if (!cwd.empty()) set_variables(environment, Environment{"PWD=" + cwd});
  }
  if (!tmpdir.empty()) set_variables(environment, Environment{"TMPDIR=" + tmpdir});
  set_variables(environment, policy.env);
  return environment;
}

Program Program::find(const std::string& name, const Environment& environment,
                      const std::string& cwd, const Finder& finder) {
  Program program{name};
  if (name.find('/') != std::string::npos) {
    program.paths.push_back(name);
  } else {
    const auto entry = std::ranges::find(environment, "PATH", name_of);
    const std::string search = entry == environment.end() ? cat("PATH=", kDefaultPath) : *entry;
    for (const std::string_view folder :
         split(std::string_view(search).substr(search.find('=') + 1), ':')) {
      program.paths.push_back(join_path(folder.empty() ? "." : folder, name));
    }
  }
  for (const std::string& path : program.paths) {
    const std::string whole = cwd.empty() ? path : join_path(cwd, path);
    const Fd file = finder ? finder(whole) : open_path(whole, O_PATH);
    struct stat info{};
    if (file && fstat(file.get(), &info) == 0 && S_ISREG(info.st_mode) &&
        (info.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)) != 0) {
      program.file = read_link(fd_link(file.get()));
      program.found_as = join_path(
          cwd.empty() && !path.starts_with('/') ? real_path(".").value_or("/") : cwd, path);
      break;
    }
  }
  return program;
}

}  // namespace sandlock::plan
