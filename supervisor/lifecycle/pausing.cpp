// Stopping a sandbox: for its user, or for a client that reads its workspace.
#include <algorithm>
#include <set>
#include <utility>

#include "base/text.hpp"
#include "broker/files/folder_move.hpp"
#include "supervisor/lifecycle/sandbox.hpp"

namespace sandlock::supervisor {

bool Sandbox::has_paused(const Command* command) const {
  return std::ranges::any_of(pauses_, [&](const Pause& pause) {
    return pause.command == nullptr || pause.command == main() || pause.command == command;
  });
}

void Sandbox::pause(Command* command) {
  if (ending()) return;
  limits_.release();
  const auto frozen = std::make_shared<ProcessList>();
  pauses_.push_back({command, frozen});
  worker_.run([frozen, list = command != nullptr ? command->lister() : lister()] {
    *frozen = freeze(list);
  });
  changed();
}

void Sandbox::resume(Command* command) {
  const bool everything = command == nullptr || command == main();
  if (hold_) end_pause(hold_);  // or a client that is stuck would keep it stopped
  for (const Pause& pause : pauses_) {
    if (!everything && pause.command != command) continue;
    end_pause(pause.frozen);
  }
}

void Sandbox::end_pause(const Frozen& frozen) {
  if (frozen == hold_) is_hold_whole_ = false;
  // It counts as paused until it runs, or its stop would be taken for job control.
  worker_.run(
      [frozen, pauses = pauses_] {
        ProcessList ours = std::exchange(*frozen, {});
        // One that was slow to stop is in two pauses, and waits for the end of both.
        std::set<pid_t> held;
        for (const Pause& other : pauses) {
          for (const ProcessInfo& process : *other.frozen) held.insert(process.pid);
        }
        std::erase_if(ours, [&](const ProcessInfo& process) { return held.contains(process.pid); });
        thaw(ours);
      },
      [this, frozen] {
        std::erase_if(pauses_, [&](const Pause& each) { return each.frozen == frozen; });
        if (frozen == hold_) hold_.reset();
        changed();
      });
}

Sandbox::Frozen Sandbox::hold() {
  if (!workspace_) {
    throw PolicyError(
        cat("sandbox ", quote(name()), " has no workspace; start it with --workdir or --image"));
  }
  if (ending()) throw SandboxError(cat("sandbox ", quote(name()), " is ending"));
  pause(nullptr);
  worker_.run([list = lister()] {
    await_standstill(list());
    broker::await_folder_moves();
  });
  is_hold_whole_ = true;
  return hold_ = pauses_.back().frozen;
}

bool Sandbox::let_go(const Frozen& hold) {
  if (hold != hold_ || !is_hold_whole_ || ending()) return false;
  end_pause(hold);
  return true;
}

}  // namespace sandlock::supervisor
