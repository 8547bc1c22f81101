// Collects the files that a traced command uses.
#pragma once

#include <set>
#include <string>

#include "cli/learn/tracee.hpp"

namespace sandlock::learn {

// Real paths. Only calls that succeeded count.
struct FileUses {
  std::set<std::string> read;
  std::set<std::string> listed;   // the folders of `read` that were not merely opened
  std::set<std::string> changed;  // in place: contents or metadata
  std::set<std::string> entries;  // names that came or went, which takes their folder
  std::set<std::string> created;
  bool sysv_ipc = false;

  void add(explain::Operation operation, const std::string& target, const std::string& holder);
};

std::string file_calls();
Completion watch_files(const Tracee& tracee, FileUses& uses);

}  // namespace sandlock::learn
