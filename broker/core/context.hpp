// What the broker's parts know about their sandbox.
#pragma once

#include <sched.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/process.hpp"
#include "broker/core/call.hpp"
#include "broker/core/command_rules.hpp"
#include "confine/protections.hpp"
#include "confine/view/view.hpp"
#include "policy/http_rules.hpp"
#include "view/brokered.hpp"

namespace sandlock::broker {

// The sandbox's init, once it is confined.
struct InitHandles {
  pid_t pid = 0;
  Fd root;     // of its view; empty if that is ours
  Fd ruleset;  // the file layer
  std::shared_ptr<CommandRules> command_rules;
  Fd empty_folder;
};

// A proxy of the user's own, which clients find in their environment.
struct Gateway {
  HostPort place;
  bool is_callers = false;  // so it needs no rule; one that --env names does
};

// It does not change once calls arrive.
struct Context {
  confine::Enforcement enforcement;
  confine::View view;
  unsigned filter_traits = 0;
  std::optional<cpu_set_t> cores;  // --cpu-cores
  bool own_root = false;           // --chroot
  bool can_isolate = false;        // the host could; known only for --explain
  // Whether a private place keeps this path of the host's out of sight.
  std::function<bool(const std::string&)> is_covered;
  bool names_covered = false;             // --explain says what those have kept from the caller
  std::string project_folder;             // --as-project
  std::vector<std::string> open_configs;  // git's, whose harmless keys may change
  std::shared_ptr<const view::Brokered> brokered;  // null unless the broker opens the files
  bool adjustable = false;
  bool audited = false;
  std::uint64_t launch_mark = 0;  // see confine::Restraints
  Fd proxy;                       // its control socket; empty if there is none
  std::vector<Gateway> gateways;
  std::vector<std::string> fixed;  // see plan::Privacy
  // Package managers stop if root cannot give a file away, so in an image it seems to.
  bool is_images_root = false;
  bool has_image = false;  // so its grant of / lies above every mount
  InitHandles init;
};

// The process or thread, if it is init or descends from it. Throws ESRCH if there is none.
std::optional<ProcessInfo> find_inside(const Context& context, pid_t pid);

}  // namespace sandlock::broker
