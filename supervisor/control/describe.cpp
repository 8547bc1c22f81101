#include "supervisor/control/describe.hpp"

#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "policy/options.hpp"
#include "protocol/codec.hpp"
#include "protocol/fields.hpp"
#include "protocol/values.hpp"
#include "supervisor/limits/usage.hpp"
#include "supervisor/terminal/input_wait.hpp"

namespace sandlock::supervisor {
namespace {

using protocol::Json;

ProcessList alive(ProcessList members) {
  std::erase_if(members, [](const ProcessInfo& member) { return !member.alive(); });
  return members;
}

// The policy as it means the same from any folder. Variables keep only their names, because their
// values are often tokens.
Policy effective_policy(const Policy& given) {
  Policy policy;
  for (const Option& option : policy_options()) {
    const bool inside =
        has_own_root(given) && option.name != "chroot" && option.name != "fs_storage";
    for (std::string value : option.get(given)) {
      if (option.kind == ValueKind::Variable) value.resize(std::min(value.find('='), value.size()));
      if (option.name == "home_files") value += '=';
      if (!inside && !value.starts_with('/') &&
          (option.kind == ValueKind::Path || option.kind == ValueKind::Pattern)) {
        value = real_path(value).value_or(absolute_path(value));
      }
      option.set(policy, value);
    }
  }
  return policy;
}

// The variables that were given a value, as against those that are passed through.
std::vector<std::string> withheld_variables(const Policy& policy) {
  std::vector<std::string> names;
  for (const std::string& text : policy.env) {
    if (const size_t end = text.find('='); end != text.npos) names.push_back(text.substr(0, end));
  }
  return names;
}

const char* keeper_of_guards(const plan::Plan& plan) {
  if (plan.privacy.brokered) return "broker";
  if (!plan.view.covers.empty()) return "mounts";
  return plan.rules->files().denied().empty() ? "none" : "landlock";
}

// Returns what completes the summary, given the number of processes.
auto begin_summary(const Sandbox& sandbox) {
  const Command* main = sandbox.main();
  protocol::Summary summary{
      .name = sandbox.name(),
      .state = state_name(sandbox),
      .supervisor_pid = getpid(),
      .started_at = utc_text(std::chrono::system_clock::to_time_t(sandbox.started_at())),
      .tty = main != nullptr && main->request().tty};
  if (main != nullptr && main->pid() != 0) summary.pid = main->pid();
  return [summary, argv = main != nullptr ? main->argv() : nullptr,
          list_ports = sandbox.publisher().lister()](size_t processes) {
    protocol::Summary whole = summary;
    if (argv) whole.command = *argv;
    whole.processes = processes;
    whole.ports = list_ports();
    return whole;
  };
}

Json describe_groups(const ProcessList& members) {
  std::map<pid_t, Json> groups;
  for (const ProcessInfo& member : members) {
    Json& group = groups[member.group];
    if (group.is_null()) group = {{"pgid", member.group}, {"sid", member.session}};
    group["pids"].push_back(member.pid);
  }
  Json list = Json::array();
  for (auto& [id, group] : groups) list.push_back(std::move(group));
  return list;
}

}  // namespace

const char* state_name(const Sandbox& sandbox) {
  if (sandbox.ending()) return "ending";
  if (sandbox.paused()) return "paused";
  return sandbox.main() != nullptr && sandbox.main()->parked() ? "created" : "running";
}

Description describe_status(const Sandbox& sandbox) {
  return [summary = begin_summary(sandbox), list = sandbox.lister()] {
    return protocol::reply::Status{summary(alive(list()).size())};
  };
}

Description describe_in_full(const Sandbox& sandbox) {
  const Command* main = sandbox.main();
  const Pty* pty = main != nullptr ? main->streams().pty() : nullptr;
  return [summary = begin_summary(sandbox), list = sandbox.lister(),
          policy = sandbox.standing_policy(), &denials = sandbox.denials(),
          guards = keeper_of_guards(sandbox.plan()), limits_by = sandbox.limits().keeper_name(),
          foreground = pty != nullptr ? describe_foreground(*main, *pty) : nullptr] {
    const ProcessList members = alive(list());
    Json json = protocol::write_summary(summary(members.size()));
    json["process_groups"] = describe_groups(members);
    json["policy"] = protocol::write_policy(effective_policy(policy), /*complete=*/true);
    json["withheld_env"] = withheld_variables(policy);
    json["guards"] = guards;
    json["limits_by"] = limits_by;
    json["denials"] = protocol::write_denials(denials.since());
    if (foreground) {
      json["foreground"] =
          protocol::write_foreground(std::get<protocol::reply::Foreground>(foreground()));
    }
    return protocol::reply::Inspect{std::make_shared<const Json>(std::move(json))};
  };
}

Description describe_use(const Sandbox& sandbox) {
  using protocol::or_null;
  const Policy& policy = sandbox.policy();
  const Json limits{
      {"memory_bytes", or_null(policy.max_memory)},
      {"processes", or_null(policy.max_processes)},
      {"cpu_percent", or_null(policy.max_cpu)},
      {"command_cpu_ms", policy.max_cpu_time ? Json(policy.max_cpu_time->count()) : Json()},
      {"disk_bytes", or_null(policy.max_disk)}};
  return [stats = Json{{"name", sandbox.name()},
                       {"limits", limits},
                       {"limits_by", sandbox.limits().keeper_name()}},
          list = sandbox.lister(), &stores = sandbox.limits().stores(), init = sandbox.init().pid(),
          began = sandbox.started_at()] {
    using std::chrono::milliseconds;
    Json whole = stats;
    whole["cpu_ms"] = std::chrono::duration_cast<milliseconds>(tree_cpu_time(init)).count();
    whole["wall_ms"] =
        std::chrono::duration_cast<milliseconds>(std::chrono::system_clock::now() - began).count();
    const Usage usage = measure_usage(alive(list()), stores);
    whole.update({{"memory_bytes", usage.memory_bytes},
                  {"disk_bytes", usage.disk_bytes},
                  {"processes", usage.processes},
                  {"threads", usage.threads}});
    return protocol::reply::Stats{std::make_shared<const Json>(std::move(whole))};
  };
}

Description describe_foreground(const Command& command, const Pty& pty) {
  struct stat terminal{};
  check(fstat(pty.slave(), &terminal), "examine the terminal");
  return [group = pty.foreground_group(), list = command.lister(), terminal] {
    if (group <= 0) return protocol::reply::Foreground{};
    return protocol::reply::Foreground{group, waits_for_input(list(), group, terminal)};
  };
}

protocol::reply::Ended describe_ended(const Sandbox& sandbox) {
  protocol::reply::Ended ended{*sandbox.outcome()};
  for (const ProcessInfo& survivor : sandbox.survivors()) ended.survivors.push_back(survivor.pid);
  return ended;
}

}  // namespace sandlock::supervisor
