// Init: the first process inside a sandbox. It starts commands and reaps them.
#pragma once

#include <chrono>
#include <span>
#include <string>

#include "confine/filter.hpp"
#include "confine/grants.hpp"
#include "confine/launch.hpp"
#include "confine/protections.hpp"
#include "confine/view/view.hpp"

namespace sandlock::confine {

struct InitPlan {
  const Enforcement& enforcement;
  const View& view;
  const Ruleset& ruleset;                // the file layer; the supervisor fills it too
  std::span<const rules::Grant> grants;  // those that can only be opened inside the view
  Filter filter;
  Restraints restraints;
  // For cleaning up if the supervisor dies.
  std::chrono::milliseconds grace;
  std::string tmpdir;
};

struct InitSockets {
  int lifeline;        // init's own messages; it closes when the supervisor dies
  int shared_layer;    // requests for commands that share init's file layer
  int separate_layer;  // requests for commands that bring their own
};

// Runs in a fresh child of the supervisor, and owns all of its descriptors.
[[noreturn]] void run_init(const InitPlan& plan, const InitSockets& sockets);

}  // namespace sandlock::confine
