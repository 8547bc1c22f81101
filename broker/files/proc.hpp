// /proc answers by who asks, and the broker is not the one who did.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "broker/core/context.hpp"
#include "broker/files/found.hpp"

namespace sandlock::broker {

enum class ProcOwner : std::uint8_t {
  Nobody,    // it is in no process's folder
  Workload,  // which Landlock would keep from the wall's thread, but not from the workload
  Stranger,
  Sandlock,  // the supervisor or init, which the broker's threads could open and the workload not
};

// Throws EACCES for a file of a process file system that is mounted somewhere else.
ProcOwner proc_owner(const Context& context, const Call& call, const Found& found);
// The files of sandlock's own processes that `ps` reads.
bool is_public_proc_file(const std::string& path);
// Where /proc/self or /proc/thread-self leads for the caller; nothing for any other path.
std::optional<std::string> own_proc_target(const Call& call, const std::string& path);

}  // namespace sandlock::broker
