// Runs a command unconfined, and shows chosen system calls of its whole tree to an observer.
// ptrace, unlike a seccomp notification, shows results and does not fail a call with EINTR.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "cli/learn/tracee.hpp"

namespace sandlock::learn {

struct TraceRequest {
  std::vector<std::string> argv;
  std::string temporary_folder;  // its TMPDIR
  bool output_to_stderr = false;
  std::optional<std::chrono::milliseconds> timeout;
  std::string calls;     // names, between spaces
  size_t read_size = 0;  // read(2) is shown only with this size
  std::function<Completion(const Tracee&)> observe;
};

struct TraceResult {
  int exec_error = 0;  // an errno value, if the command never ran
  bool timed_out = false;
  int wait_status = 0;
};

// Returns when nothing of the tree is left. Signals that end a job stay blocked afterwards.
TraceResult trace(const TraceRequest& request);

}  // namespace sandlock::learn
