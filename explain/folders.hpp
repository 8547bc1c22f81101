// Turning many paths into few grants.
#pragma once

#include <set>
#include <string>

namespace sandlock::explain {

using Paths = std::set<std::string>;  // real ones

// Empty if there is none.
std::string real_home();
// A folder that holds the files of many unrelated programs, such as ~/.cache.
bool is_shared(const std::string& folder);
// Whether it lies in a dot-folder or is a dot-file of the home folder.
bool is_tool_state(const std::string& path);

// Whether `path` is one of `folders` or lies below one.
bool is_held(const Paths& folders, std::string path);
void drop_nested(Paths& paths);
// Lets a folder stand for many of its entries, unless it is shared or sensitive.
void gather_reads(Paths& paths);

// What runtimes try at each start and do without: Python's byte code and the JVM's counters. A
// grant for them would make whole libraries, or /tmp, writable.
bool is_dispensable(const std::string& path);

}  // namespace sandlock::explain
