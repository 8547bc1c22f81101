#include "supervisor/control/describe.hpp"

#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/path.hpp"
#include "base/text.hpp"
#include "policy/options.hpp"
#include "protocol/messages.hpp"
#include "supervisor/terminal/input_wait.hpp"

namespace sandlock::supervisor {
namespace {

using protocol::Json;

const char* state_of(const Sandbox& sandbox) {
  if (sandbox.ending()) return "ending";
  if (sandbox.paused()) return "paused";
  return sandbox.main() != nullptr && sandbox.main()->parked() ? "created" : "running";
}

ProcessList live_members(const Sandbox& sandbox) {
  ProcessList members = sandbox.members();
  std::erase_if(members, [](const ProcessInfo& member) { return !member.alive(); });
  return members;
}

// The policy as it means the same from any folder. Variables keep only their names, because their
// values are often tokens.
Policy effective_policy(const Policy& given) {
  Policy policy;
  for (const Option& option : policy_options()) {
    const bool inside = given.chroot && option.name != "chroot" && option.name != "fs_storage";
    for (std::string value : option.get(given)) {
      if (option.kind == ValueKind::Variable) value.resize(std::min(value.find('='), value.size()));
      if (!inside && !value.starts_with('/') &&
          (option.kind == ValueKind::Path || option.kind == ValueKind::Pattern)) {
        value = real_path(value).value_or(absolute_path(value));
      }
      option.set(policy, value);
    }
  }
  return policy;
}

}  // namespace

Json summarise(const Sandbox& sandbox) {
  const Command* main = sandbox.main();
  return {{"name", sandbox.name()},
          {"pid", main != nullptr && main->pid() != 0 ? Json(main->pid()) : Json()},
          {"supervisor_pid", getpid()},
          {"state", state_of(sandbox)},
          {"command",
           main != nullptr ? protocol::write_byte_list(main->request().argv) : Json::array()},
          {"started_at", utc_text(std::chrono::system_clock::to_time_t(sandbox.started_at()))},
          {"tty", main != nullptr && main->request().tty},
          {"processes", live_members(sandbox).size()}};
}

Json inspect(const Sandbox& sandbox) {
  std::map<pid_t, Json> groups;
  for (const ProcessInfo& member : live_members(sandbox)) {
    Json& group = groups[member.group];
    if (group.is_null()) group = {{"pgid", member.group}, {"sid", member.session}};
    group["pids"].push_back(member.pid);
  }
  Json json = summarise(sandbox);
  json["process_groups"] = Json::array();
  for (auto& [id, group] : groups) json["process_groups"].push_back(std::move(group));
  json["policy"] = protocol::write_policy(effective_policy(sandbox.policy()), /*complete=*/true);
  json["denials"] = protocol::write_denials(sandbox.denials().since());
  if (const Command* main = sandbox.main(); main != nullptr && main->pty() != nullptr) {
    json["foreground"] = describe_foreground(*main, *main->pty());
  }
  return json;
}

Json describe_foreground(const Command& command, const Pty& pty) {
  const pid_t group = pty.foreground_group();
  if (group <= 0) return {{"pgid", nullptr}, {"input_waiting", nullptr}};
  const auto waiting = waits_for_input(command.members(), group, pty.slave());
  return {{"pgid", group}, {"input_waiting", waiting ? Json(*waiting) : Json()}};
}

}  // namespace sandlock::supervisor
