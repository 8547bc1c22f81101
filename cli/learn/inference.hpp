// From what a command did to the narrow profile under which it can do so again.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "cli/learn/file_watch.hpp"
#include "cli/learn/socket_watch.hpp"
#include "policy/profile/writer.hpp"
#include "sandlock/policy.hpp"

namespace sandlock::learn {

struct Lesson {
  std::vector<profile::Entry> entries;  // what `known` lacks
  std::set<std::string> notes;          // what was left out, or deserves a second look
};

void infer_files(const FileUses& uses, const Policy& known, const std::string& temporary_folder,
                 Lesson& lesson);
void infer_sockets(const SocketUses& uses, const Policy& known, Lesson& lesson);

// A real path as a TOML string, with "~" for the home folder.
std::string path_value(const std::string& path);

}  // namespace sandlock::learn
