#include "policy/options.hpp"

#include <algorithm>
#include <array>

#include "base/path.hpp"
#include "base/text.hpp"
#include "policy/checks.hpp"
#include "policy/http_rules.hpp"
#include "policy/units.hpp"
#include "sandlock/error.hpp"

namespace sandlock {
namespace {

using enum ValueKind;
using P = Policy;
using Texts = std::vector<std::string>;
using Numbers = std::vector<std::uint64_t>;

constexpr auto kOptions = std::to_array<Option>({
    {"fs_readable", "-r,--fs-read", "filesystem.read", &P::fs_readable, Path, "PATH", "Files",
     "Let it read and execute a file or folder"},
    {"fs_writable", "-w,--fs-write", "filesystem.write", &P::fs_writable, Path, "PATH", "Files",
     "Let it read, execute and change a file or folder"},
    {"fs_denied", "--fs-deny", "filesystem.deny", &P::fs_denied, Pattern, "GLOB", "Files",
     "Close a path inside a grant"},
    {"fs_hidden", "--fs-hide", "filesystem.hide", &P::fs_hidden, Pattern, "GLOB", "Files",
     "Show a path inside a grant as empty"},
    {"fs_protected", "--fs-protect", "filesystem.protect", &P::fs_protected, Pattern, "GLOB",
     "Files", "Keep a path inside a grant unchangeable"},
    {"fs_excepted", "--fs-except", "filesystem.except", &P::fs_excepted, Pattern, "GLOB", "Files",
     "Exempt a path from hide, deny and protect"},
    {"fs_broker", "--fs-broker", "filesystem.broker", &P::fs_broker, Switch, "", "Files",
     "Guard by name, not by mounts: slower, but it covers names made later"},
    {"no_defaults", "--no-defaults", "filesystem.no_defaults", &P::no_defaults, Switch, "", "Files",
     "Drop the default grants and the private TMPDIR"},

    {"workdir", "--workdir", "config.workdir", &P::workdir, Path, "DIR", "Workspace and view",
     "Make a folder writable and copy-on-write"},
    {"on_exit", "--on-exit", "filesystem.on_exit", &P::on_exit, Action, "ACTION",
     "Workspace and view", "After success: commit (default), abort, keep or defer"},
    {"on_error", "--on-error", "filesystem.on_error", &P::on_error, Action, "ACTION",
     "Workspace and view", "The same after failure; by default the writes are set aside"},
    {"from_snapshot", "--from", "config.from", &P::from_snapshot, Text, "SNAPSHOT",
     "Workspace and view", "Start a new workspace on top of a snapshot", check_sandbox_name},
    {"workspace", "--workspace", "config.workspace", &P::workspace, Text, "WORKSPACE",
     "Workspace and view", "Go on in a kept workspace", check_sandbox_name},
    {"image", "--image", "config.image", &P::image, Text, "REF", "Workspace and view",
     "Run in a container image, with a layer for its writes", check_image},
    {"fs_storage", "--fs-storage", "config.fs_storage", &P::fs_storage, Path, "DIR",
     "Workspace and view", "Where the copy-on-write layer lives"},
    {"isolate", "--isolate", "filesystem.isolate", &P::isolate, Switch, "", "Workspace and view",
     "A private /tmp, /dev/shm, /dev/pts, process list, IPC and hostname"},
    {"as_project", "--as-project", "filesystem.as_project", &P::as_project, Switch, "",
     "Workspace and view", "Guard this folder's secrets and hooks; a private /tmp, PTYs and IPC"},
    {"private_home", "--private-home", "filesystem.private_home", &P::private_home, Switch, "",
     "Workspace and view", "A lasting home folder of this folder's own"},
    {"home_caches", "--home-cache", "filesystem.home_cache", &P::home_caches, Path, "DIR",
     "Workspace and view", "Show a folder in the private home, copy-on-write"},
    {"home_files", "--home-file", "filesystem.home_files", &P::home_files, Variable, "PATH=TEXT",
     "Workspace and view", "Put a file in the private home, anew whenever TEXT changes",
     check_home_file},
    {"chroot", "--chroot", "filesystem.chroot", &P::chroot, Path, "DIR", "Workspace and view",
     "Use a folder as the root"},
    {"fs_mount", "--fs-mount", "filesystem.mount", &P::fs_mount, Mount, "VIRTUAL:HOST[:ro]",
     "Workspace and view", "Show a host path at another place"},
    {"uid", "", "program.uid", &P::uid, Number, "UID", "Workspace and view",
     "The user id seen inside", check_identity},
    {"gid", "", "program.gid", &P::gid, Number, "GID", "Workspace and view",
     "The group id seen inside", check_identity},

    {"net_allow", "--net-allow", "network.allow", &P::net_allow, Text, "SPEC", "Network",
     "Let it reach [tcp://|udp://]HOST[:PORTS]", check_net_allow},
    {"net_deny", "--net-deny", "network.deny", &P::net_deny, Text, "SPEC", "Network",
     "Close an address or CIDR; alone, all else is open", check_net_deny},
    {"net_allow_bind", "--net-allow-bind", "network.allow_bind", &P::net_allow_bind, Text, "PORTS",
     "Network", "Let it listen on 8080,9000-9005 or '*'", check_ports},
    {"net_deny_bind", "--net-deny-bind", "network.deny_bind", &P::net_deny_bind, Text, "PORTS",
     "Network", "Close ports to listening; alone, all others are open", check_ports},
    {"net_local", "--net-local", "network.local", &P::net_local, Switch, "", "Network",
     "Let it listen on loopback and reach its own listeners"},
    {"net_private", "--net-private", "network.private", &P::net_private, Switch, "", "Network",
     "Give it a loopback of its own, where every port is free"},
    {"publish", "--publish", "network.publish", &P::publish, Text, "[HOST_PORT:]PORT", "Network",
     "The same, and show this port on the host's loopback", check_publication},
    {"port_remap", "--port-remap", "network.port_remap", &P::port_remap, Switch, "", "Network",
     "As --net-private, and move the ports of --net-allow-bind too"},
    {"unix_allow", "--unix-allow", "network.unix_allow", &P::unix_allow, Path, "PATH", "Network",
     "Let it reach an outside Unix socket"},

    {"secrets", "--secret", "http.secrets", &P::secrets, Text, "VAR@HOST[:PORT]",
     "Secrets and HTTP", "Keep VAR's value outside, and put it in requests to HOST", check_secret},
    {"http_allow", "--http-allow", "http.allow", &P::http_allow, Text, "RULE", "Secrets and HTTP",
     "Permit only requests like 'METHOD HOST/PATH*'", check_http_rule},
    {"http_deny", "--http-deny", "http.deny", &P::http_deny, Text, "RULE", "Secrets and HTTP",
     "Refuse such requests; alone, all others are open", check_http_rule},
    {"http_ports", "--http-port", "http.ports", &P::http_ports, Port, "PORT", "Secrets and HTTP",
     "A port that those rules filter (default 80 and 443)", check_port},
    {"credentials", "--credential", "http.credentials", &P::credentials, Text, "NAME=SOURCE",
     "Secrets and HTTP", "Load a value from env:VAR, file:PATH or fd:N", check_credential},
    {"http_auth", "--http-auth", "http.auth", &P::http_auth, Text, "RULE", "Secrets and HTTP",
     "Add one to requests: 'METHOD HOST/PATH* bearer NAME'", check_http_auth},
    {"http_ca", "--http-ca", "config.http_ca", &P::http_ca, Path, "FILE", "Secrets and HTTP",
     "Sign with this authority, not with one made for the sandbox"},
    {"http_key", "--http-key", "config.http_key", &P::http_key, Path, "FILE", "Secrets and HTTP",
     "Its private key"},
    {"http_inject_ca", "--http-inject-ca", "config.http_inject_ca", &P::http_inject_ca, Path,
     "FILE", "Secrets and HTTP", "Show a bundle of certificates with the authority added"},
    {"http_ca_out", "--http-ca-out", "config.http_ca_out", &P::http_ca_out, Path, "FILE",
     "Secrets and HTTP", "Write the authority's certificate to a file"},

    {"max_memory", "-m,--max-memory", "limits.memory", &P::max_memory, Size, "SIZE", "Limits",
     "Memory in use by the whole tree", check_above_zero},
    {"max_processes", "-P,--max-processes", "limits.processes", &P::max_processes, Number, "N",
     "Limits", "Live processes in the whole tree", check_count},
    {"max_cpu_time", "--max-cpu-time", "limits.cpu_time", &P::max_cpu_time, Duration, "DURATION",
     "Limits", "CPU time of each command's whole tree", check_some_time},
    {"max_cpu", "-c,--cpu", "limits.cpu", &P::max_cpu, Number, "PERCENT", "Limits",
     "Slow it down to this share of one core", check_cpu_percent},
    {"max_disk", "--max-disk", "limits.disk", &P::max_disk, Size, "SIZE", "Limits",
     "What its workspace and private temporary folders hold", check_above_zero},
    {"max_open_files", "--max-open-files", "limits.open_files", &P::max_open_files, Number, "N",
     "Limits", "Descriptors in each process", check_count},
    {"max_file_size", "--max-file-size", "limits.file_size", &P::max_file_size, Size, "SIZE",
     "Limits", "The size of any file that it writes"},
    {"cpu_cores", "--cpu-cores", "limits.cpu_cores", &P::cpu_cores, Number, "LIST", "Limits",
     "Run only on these cores, as in 0,2-3"},
    {"no_coredump", "--no-coredump", "program.no_coredump", &P::no_coredump, Switch, "", "Limits",
     "Write no core dumps"},

    {"env", "--env", "program.env", &P::env, Variable, "K[=V]", "Process",
     "Set a variable, or pass the caller's through", check_variable},
    {"clean_env", "--clean-env", "program.clean_env", &P::clean_env, Switch, "", "Process",
     "Start from a minimal environment"},
    {"cwd", "--cwd", "program.cwd", &P::cwd, Path, "DIR", "Process", "Start in this folder"},
    {"grace", "--grace", "program.grace", &P::grace, Duration, "DURATION", "Process",
     "Time from SIGTERM to SIGKILL (default 2s)"},

    {"adjustable", "--adjustable", "config.adjustable", &P::adjustable, Switch, "", "While it runs",
     "Let `sandlock allow` and `revoke` change its rules"},
    {"adjustable_net", "--adjustable-net", "config.adjustable_net", &P::adjustable_net, Switch, "",
     "While it runs", "The same for its network rules alone, which slows no file"},
    {"ask", "--ask", "config.ask", &P::ask, Switch, "", "While it runs",
     "As --adjustable, and let `sandlock approve` decide what would be refused"},
    {"ask_timeout", "--ask-timeout", "config.ask_timeout", &P::ask_timeout, Duration, "DURATION",
     "While it runs", "Time until the answer is no (default 60s)"},
    {"audit", "--audit", "config.audit", &P::audit, Path, "FILE", "While it runs",
     "Append what it runs, reaches and is refused, as JSON lines"},
    {"audit_args", "--audit-args", "config.audit_args", &P::audit_args, Switch, "", "While it runs",
     "Include each program's arguments, which may hold tokens"},

    {"extra_deny_syscalls", "--extra-deny-syscall", "syscalls.extra_deny", &P::extra_deny_syscalls,
     Text, "NAME|GROUP", "Kernel", "Refuse a system call or a group"},
    {"extra_allow_syscalls", "--extra-allow-syscall", "syscalls.extra_allow",
     &P::extra_allow_syscalls, Text, "GROUP", "Kernel", "Permit sysv_ipc or ptrace",
     check_syscall_group},
    {"allow_degraded", "--allow-degraded", "config.allow_degraded", &P::allow_degraded, Text,
     "NAME", "Kernel", "Run even if this host lacks the protection", check_protection},
    {"disable", "--disable", "config.disable", &P::disable, Text, "NAME", "Kernel",
     "Switch a protection off", check_protection},
    {"explain", "--explain", "config.explain", &P::explain, Switch, "", "Kernel",
     "Record refused files and calls too, and say which flags would permit them"},
});

constexpr std::array<std::string_view, 4> kActions{"commit", "abort", "keep", "defer"};
constexpr std::uint64_t kMostCores = 1024;

std::uint64_t parse_number(std::string_view text) {
  if (const auto number = to_number<std::uint64_t>(trim(text))) return *number;
  throw PolicyError(cat(quote(text), " is not a whole number of zero or more"));
}

void store(bool& value, std::string_view text, ValueKind /*kind*/) {
  if (text != "true" && text != "false") throw PolicyError("the value must be true or false");
  value = text == "true";
}
void store(Texts& values, std::string_view text, ValueKind /*kind*/) {
  values.emplace_back(text);
}
void store(Numbers& values, std::string_view text, ValueKind kind) {
  if (kind == Port) return values.push_back(parse_number(text));
  for (const std::string_view range : split(text, ',')) {
    const auto ends = split(range, '-');
    const std::uint64_t first = parse_number(ends.front());
    const std::uint64_t last = parse_number(ends.back());
    if (ends.size() > 2 || first > last || last >= kMostCores) {
      throw PolicyError(cat(quote(range), " is not a core or range below ", kMostCores));
    }
    for (std::uint64_t core = first; core <= last; ++core) {
      if (std::ranges::find(values, core) == values.end()) values.push_back(core);
    }
  }
}
void store(std::optional<std::string>& value, std::string_view text, ValueKind /*kind*/) {
  value = text;
}
void store(std::optional<std::uint64_t>& value, std::string_view text, ValueKind kind) {
  value = kind == Size ? parse_size(text) : parse_number(text);
}
void store(std::optional<BranchAction>& value, std::string_view text, ValueKind /*kind*/) {
  const auto* found = std::ranges::find(kActions, lower(text));
  if (found == kActions.end())
    throw PolicyError(quote(text) + " is not commit, abort or keep, or defer");
  value = static_cast<BranchAction>(found - kActions.begin());
}
void store(std::optional<std::chrono::milliseconds>& value, std::string_view text,
           ValueKind /*kind*/) {
  value = parse_duration(text);
}

std::string show(const std::string& value, ValueKind /*kind*/) {
  return value;
}
std::string show(std::uint64_t value, ValueKind kind) {
  return kind == Size ? format_size(value) : cat(value);
}
std::string show(BranchAction value, ValueKind /*kind*/) {
  return std::string(kActions.at(static_cast<size_t>(value)));
}
std::string show(std::chrono::milliseconds value, ValueKind /*kind*/) {
  return format_duration(value);
}

Texts show_all(bool value, ValueKind /*kind*/) {
  return value ? Texts{"true"} : Texts{};
}
template <class Value>
Texts show_all(const std::optional<Value>& value, ValueKind kind) {
  return value ? Texts{show(*value, kind)} : Texts{};
}
template <class Value>
Texts show_all(const std::vector<Value>& values, ValueKind kind) {
  Texts texts;
  for (const Value& value : values) texts.push_back(show(value, kind));
  return texts;
}

void validate_workspace(const Policy& policy) {
  const auto asks_for = [&](BranchAction action) {
    return policy.on_exit == action || policy.on_error == action;
  };
  if (!has_workspace(policy) &&
      (asks_for(BranchAction::Keep) || asks_for(BranchAction::Defer) || policy.fs_storage)) {
    throw PolicyError("'keep', 'defer' and --fs-storage act on a workspace; add --workdir DIR");
  }
  if (policy.image && policy.chroot) throw PolicyError("give --image or --chroot, not both");
  if (!policy.workspace) return;
  if (policy.from_snapshot) throw PolicyError("give --from or --workspace, not both");
  if (policy.fs_storage) throw PolicyError("a kept workspace stays where it is; drop --fs-storage");
  if (asks_for(BranchAction::Abort)) {
    throw PolicyError(
        "'abort' and --dry-run would lose the earlier work in --workspace too; run `sandlock "
        "snapshot`, and use --from");
  }
}

}  // namespace

bool Option::is_list() const {
  return std::holds_alternative<Texts P::*>(member) || std::holds_alternative<Numbers P::*>(member);
}

std::string_view Option::label() const {
  return flags.empty() ? name : flags.substr(flags.find("--"));
}

void Option::set(Policy& policy, std::string_view text) const {
  if (text.empty()) throw PolicyError("the value is empty");
  if (text.find('\0') != std::string_view::npos) throw PolicyError("the value holds a NUL byte");
  if (check != nullptr) check(text);
  std::visit([&](auto field) { store(policy.*field, text, kind); }, member);
}

Texts Option::get(const Policy& policy) const {
  return std::visit([&](auto field) { return show_all(policy.*field, kind); }, member);
}

std::span<const Option> policy_options() {
  return kOptions;
}

const Option* find_option(std::string_view name) {
  const auto* found = std::ranges::find(kOptions, name, &Option::name);
  return found == kOptions.end() ? nullptr : found;
}

void merge_policy(Policy& base, const Policy& over) {
  for (const Option& option : kOptions) {
    try {
      for (const std::string& value : option.get(over)) option.set(base, value);
    } catch (const PolicyError& error) {
      throw PolicyError(cat(option.label(), ": ", error.what()));
    }
  }
}

Policy as_rule_change(const Policy& policy) {
  Policy change;
  for (const Option& option : kOptions) {
    for (const std::string& value : option.get(policy)) {
      if (std::ranges::count(words(kAdjustableOptions), option.name) == 0) {
        throw PolicyError(cat(option.label(), " cannot change while a sandbox runs"));
      }
      option.set(change, option.kind == Path ? absolute_path(value) : value);
    }
  }
  if (change == Policy()) {
    throw PolicyError(
        "name a rule: -r, -w, --net-allow, --net-allow-bind, --http-allow or --unix-allow");
  }
  return change;
}

void validate_policy(const Policy& policy) {
  Policy copy;
  merge_policy(copy, policy);
  validate_workspace(policy);
  if (policy.ask_timeout && !policy.ask) throw PolicyError("--ask-timeout needs --ask");
  if (policy.audit_args && !policy.audit) throw PolicyError("--audit-args needs --audit FILE");
  if (!policy.home_caches.empty() && !policy.private_home) {
    throw PolicyError("--home-cache keeps its writes in the private home; add --private-home");
  }
  if (!policy.home_files.empty() && !policy.private_home) {
    throw PolicyError("--home-file never writes to your own home; add --private-home");
  }
  if (policy.port_remap && policy.net_local) {
    throw PolicyError("--net-local keeps the host's ports, and --port-remap moves them; give one");
  }
  validate_http(policy);
}

}  // namespace sandlock
