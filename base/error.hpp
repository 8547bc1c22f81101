// Turning failed system calls into exceptions.
#pragma once

#include <cerrno>
#include <string>
#include <string_view>

#include "sandlock/error.hpp"

namespace sandlock {

// The text of an errno value, with the cure where there is a general one.
std::string describe_errno(int error);

// Throws SandboxError("cannot <action>: <errno text>").
[[noreturn]] void fail(std::string_view action, int error = errno);

template <class Result>
Result check(Result result, std::string_view action) {
  if (result < 0) fail(action);
  return result;
}

// Repeats a system call that a signal interrupted.
template <class Call>
auto retry(const Call& call) {
  for (;;) {
    const auto result = call();
    if (result >= 0 || errno != EINTR) return result;
  }
}

}  // namespace sandlock
