// Starting `sandlock supervise` from any host, and reaping it.
#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <mutex>
#include <string>

#include "base/fd.hpp"

namespace sandlock::client {

// The `sandlock` that this library runs. Throws.
std::string find_program();

// A fork of the host inherits our handles, but what they stand for remains the parent's.
class Creator {
 public:
  [[nodiscard]] bool is_this_process() const { return pid_ == getpid(); }

 private:
  pid_t pid_ = getpid();
};

class SupervisorChild {
 public:
  // `owner_socket` becomes its descriptor 3.
  explicit SupervisorChild(int owner_socket);
  SupervisorChild(const SupervisorChild&) = delete;
  SupervisorChild& operator=(const SupervisorChild&) = delete;
  ~SupervisorChild() { reap(); }

  [[nodiscard]] pid_t pid() const { return pid_; }
  // Waits for its exit, which must be on the way: the owner has hung up, or the sandbox ended.
  void reap() noexcept;

 private:
  Creator creator_;
  std::mutex mutex_;
  pid_t pid_ = 0;
  Fd pidfd_;
  bool reaped_ = false;
};

}  // namespace sandlock::client
