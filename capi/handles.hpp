// What the opaque types of the C API are.
#pragma once

#include <string>

#include "policy/profile/draft.hpp"
#include "sandlock/sandbox.hpp"
#include "sandlock/sandlock.h"

struct sandlock_policy {
  sandlock::profile::Draft draft;
};

struct sandlock_command {
  sandlock::Command command;
};

struct sandlock_sandbox {
  sandlock::Sandbox sandbox;
};

struct sandlock_process {
  sandlock::Process process;
};

struct sandlock_result {
  explicit sandlock_result(sandlock::Result from);

  sandlock::Result result;
  std::string reason;
  std::string json;
};
