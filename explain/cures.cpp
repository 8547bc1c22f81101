#include "explain/cures.hpp"

#include "base/path.hpp"
#include "explain/folders.hpp"
#include "policy/profile/marked_paths.hpp"

namespace sandlock::explain {

Flags flags_of(const rules::Decision& decision) {
  if (!decision.remedy) return {};
  const auto& [option, value] = *decision.remedy;
  const bool is_grant = option == "fs_readable" || option == "fs_writable";
  return is_grant && profile::covers_home(value) ? Flags() : decision.remedy->arguments();
}

Flags cure_for_path(const PathUse& use, const rules::Decision& decision, bool can_isolate) {
  if (!decision.remedy) return {};
  if (rules::is_terminal_device(use.holder) && !can_isolate) {
    return {"-w", "/dev/ptmx", "-w", "/dev/pts"};
  }
  if (can_isolate && use.operation == Operation::Create) {
    if (use.holder == "/tmp" || use.holder == "/dev/shm") return {"--isolate"};
    // A tool's own state, which nobody will look for outside.
    if (is_shared(use.holder) && is_tool_state(use.target)) return {"--private-home"};
  }
  return flags_of(decision);
}

Flags cure_for_syscall(std::string_view group, bool can_isolate) {
  if (group != "ptrace" && group != "sysv_ipc") return {};
  Flags flags{"--extra-allow-syscall", std::string(group)};
  // Or it would reach the objects of the user's other programs.
  if (group == "sysv_ipc" && can_isolate) flags.emplace_back("--isolate");
  return flags;
}

}  // namespace sandlock::explain
