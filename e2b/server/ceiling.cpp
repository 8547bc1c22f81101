#include "e2b/server/ceiling.hpp"

#include <linux/openat2.h>
#include <sched.h>

#include <algorithm>
#include <atomic>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "confine/grants.hpp"
#include "policy/checks.hpp"
#include "policy/net_rules.hpp"
#include "policy/options.hpp"
#include "policy/units.hpp"

namespace sandlock::e2b {
namespace {

using Texts = std::vector<std::string>;

bool holds(const Texts& values, std::string_view value) {
  return std::ranges::find(values, value) != values.end();
}

bool any_covers(const Texts& folders, const std::string& path) {
  return std::ranges::any_of(folders, [&](const auto& folder) { return is_within(path, folder); });
}

[[noreturn]] void exceeds(std::string_view what, std::string_view value) {
  throw PolicyError(cat(what, ' ', quote(value), " is more than the server's policy allows;",
                        " start `sandlock serve` with that option too"));
}

void resolve(std::string& path) {
  const auto real = real_path(path);
  if (!real) fail("find " + quote(path));
  path = *real;
}

// Under --chroot, a path is one in that root unless it already begins with the root's own.
void resolve_in(const std::optional<std::string>& root, std::string& path) {
  if (root && path.starts_with('/') && !is_within(path, *root)) {
    const Fd folder = open_path(*root, O_PATH | O_DIRECTORY);
    const Fd found = open_resolved(folder.get(), path, O_PATH, RESOLVE_IN_ROOT);
    if (!found) fail(cat("find ", quote(path), " in ", quote(*root)));
    path = fd_link(found.get());
    resolve(path);
  } else {
    resolve(path);
  }
}

void resolve_paths(Policy& policy) {
  if (policy.chroot) resolve(*policy.chroot);
  for (Texts* paths : {&policy.fs_readable, &policy.fs_writable}) {
    std::erase_if(*paths, [&](const std::string& path) {
      return is_architecture_folder(path) && !real_path(policy.chroot.value_or("") + path);
    });
    for (std::string& path : *paths) resolve_in(policy.chroot, path);
  }
  if (policy.workdir) resolve_in(policy.chroot, *policy.workdir);
  std::ranges::for_each(policy.unix_allow, resolve);
  if (policy.cwd) policy.cwd = absolute_path(*policy.cwd);
  for (std::string& text : policy.fs_mount) {
    MountRequest mount = parse_mount(text);
    resolve(mount.host);
    text = cat(mount.inside, ':', mount.host, mount.read_only ? ":ro" : "");
  }
}

bool swappable(const Policy& ceiling, const std::string& path) {
  return path != "/" && can_write(ceiling, parent_path(path));
}

void require_fixed(const Policy& ceiling, const std::string& path) {
  if (swappable(ceiling, path)) {
    throw PolicyError(cat(quote(path), " lies inside a writable grant of the server, where one",
                          " sandbox could swap it for a link; grant the server the folders",
                          " inside that one separately"));
  }
}

// A grant inside a writable one adds nothing, unless the outer one becomes a private place.
void drop_covered(Policy& policy) {
  Policy before = policy;
  std::erase(before.fs_writable, "/tmp");
  for (Texts* paths : {&policy.fs_readable, &policy.fs_writable}) {
    std::erase_if(*paths, [&](const std::string& path) {
      const std::string parent = parent_path(path);
      return path != "/" && (any_covers(before.fs_writable, parent) ||
                             (before.workdir && is_within(parent, *before.workdir)));
    });
  }
}

void require_all_fixed(const Policy& ceiling, const Policy& policy) {
  for (const Texts* paths : {&policy.fs_readable, &policy.fs_writable, &policy.unix_allow}) {
    for (const std::string& path : *paths) require_fixed(ceiling, path);
  }
  for (const auto* path : {&policy.workdir, &policy.chroot}) {
    if (*path) require_fixed(ceiling, **path);
  }
  for (const std::string& text : policy.fs_mount) require_fixed(ceiling, parse_mount(text).host);
}

// Each sandbox starts in another folder than the server's options had in mind.
void anchor_patterns(Policy& ceiling) {
  const std::optional<std::string>& start = ceiling.cwd ? ceiling.cwd : ceiling.workdir;
  if (!start || start == real_path(".")) return;
  for (Texts* patterns : {&ceiling.fs_denied, &ceiling.fs_protected}) {
    for (const std::string& pattern : Texts(*patterns)) {
      if (!pattern.starts_with('/')) patterns->push_back(join_path(escape_glob(*start), pattern));
    }
  }
}

// Root's sandboxes are granted only the public part of /etc, which a grant of its own would exceed.
bool is_read_by_default(const Policy& policy, const std::string& path) {
  if (policy.no_defaults || policy.chroot) return false;
  return std::ranges::any_of(confine::default_grants(), [&](const confine::Grant& grant) {
    const auto real = real_path(grant.path);
    return real && is_within(path, *real) && !grant.public_only && grant.except.empty();
  });
}

void require_files_within(const Policy& ceiling, const Policy& profile) {
  for (const std::string& path : profile.fs_readable) {
    if (!is_read_by_default(ceiling, path) && !any_covers(ceiling.fs_readable, path) &&
        !any_covers(ceiling.fs_writable, path)) {
      exceeds("--fs-read", path);
    }
  }
  for (const std::string& path : profile.fs_writable) {
    if (!any_covers(ceiling.fs_writable, path)) exceeds("--fs-write", path);
  }
}

bool ports_within(const Ports& inner, const Ports& outer) {
  return std::ranges::all_of(inner.ranges, [&](const auto& range) {
    for (unsigned port = std::max<unsigned>(range.first, 1); port <= range.second; ++port) {
      if (!outer.contains(port)) return false;
    }
    return true;
  });
}

bool hosts_within(const NetRule& inner, const NetRule& outer) {
  if (outer.subnet) {
    return inner.subnet && inner.subnet->bits >= outer.subnet->bits &&
           outer.subnet->contains(inner.subnet->base);
  }
  // An exact name opens private addresses, which a wildcard does not.
  return outer.name.empty() || outer.name == inner.name ||
         (inner.name.starts_with('*') && outer.matches_name(inner.name));
}

// A list of denials alone leaves everything else open.
Texts open_rules(const Policy& policy) {
  return policy.net_allow.empty() && !policy.net_deny.empty() ? Texts{"*"} : policy.net_allow;
}

Texts open_ports(const Policy& policy) {
  const bool all = policy.net_allow_bind.empty() && !policy.net_deny_bind.empty();
  return all ? Texts{"*"} : policy.net_allow_bind;
}

void require_network_within(const Policy& ceiling, const Policy& profile) {
  // Inherited alone, the server's denials would open every other port.
  if (profile.net_local && !ceiling.net_deny_bind.empty() && open_ports(profile).empty()) {
    throw PolicyError("the server has --net-deny-bind, so `local` needs an `allow_bind` beside it");
  }
  for (const std::string& text : open_rules(profile)) {
    const NetRule inner = parse_net_rule(text);
    const bool covered = std::ranges::any_of(open_rules(ceiling), [&](const std::string& rule) {
      const NetRule outer = parse_net_rule(rule);
      return (!outer.transport || outer.transport == inner.transport) &&
             hosts_within(inner, outer) && ports_within(inner.ports, outer.ports);
    });
    if (!covered) exceeds("--net-allow", text);
  }
  for (const std::string& text : open_ports(profile)) {
    const bool covered = std::ranges::any_of(open_ports(ceiling), [&](const std::string& ports) {
      return ports_within(parse_ports(text), parse_ports(ports));
    });
    if (!covered) exceeds("--net-allow-bind", text);
  }
}

// How a template's option meets the server's. One that is not listed is a grant that the server
// must have word for word, so that a new option cannot widen anything.
constexpr auto kCheckedByMeaning = std::to_array<std::string_view>(
    {"fs_readable", "fs_writable", "net_allow", "net_deny", "net_allow_bind", "net_deny_bind"});
constexpr auto kFreeToAdd = std::to_array<std::string_view>(
    {"fs_denied", "fs_protected", "no_defaults", "isolate", "no_coredump", "clean_env", "cwd",
     "grace", "extra_deny_syscalls", "explain", "env"});
constexpr auto kLimits = std::to_array<std::string_view>(
    {"max_memory", "max_processes", "max_open_files", "max_file_size"});
// The grants that a template gets only if it asks for them. Mounts and the workspace are always
// inherited, since they may cover what lies under them.
constexpr auto kNotInherited =
    std::to_array<std::string_view>({"net_local", "unix_allow", "extra_allow_syscalls"});

bool listed(std::span<const std::string_view> names, const Option& option) {
  return std::ranges::find(names, option.name) != names.end();
}

void require_option_within(const Policy& ceiling, const Policy& profile, const Option& option) {
  const Texts allowed = option.get(ceiling);
  for (const std::string& value : option.get(profile)) {
    bool within = listed(kFreeToAdd, option) || holds(allowed, value);
    if (listed(kLimits, option)) {
      within = allowed.empty() || parse_size(value) <= parse_size(allowed.front());
    } else if (option.kind == ValueKind::Action) {
      within = within || value == "abort";
    } else if (option.name == "cpu_cores") {
      within = within || allowed.empty();
    } else if (option.kind == ValueKind::Variable && value.find('=') == std::string::npos) {
      within = holds(allowed, value);  // it would come from the server's environment
    }
    if (!within) exceeds(option.label(), value);
  }
}

// E2B writes IPv6 without brackets, and has no ports.
std::string host_rule(const std::string& entry) {
  const std::string rule = std::ranges::count(entry, ':') > 1 ? cat('[', entry, ']') : entry;
  const NetRule parsed = parse_net_rule(rule);
  if (std::ranges::count(entry, ':') == 1 || parsed.transport) {
    throw PolicyError(quote(entry) + " is not a host, an IP or a CIDR");
  }
  return rule;
}

// `host`, on the ports and transport of `outer`.
std::string rule_like(const std::string& host, const NetRule& outer) {
  Texts ports;
  for (const auto& [first, last] : outer.ports.ranges) {
    ports.push_back(cat(std::max<int>(first, 1), '-', last));
  }
  const char* scheme = outer.transport == Transport::Tcp ? "tcp://" : "udp://";
  return cat(outer.transport ? scheme : "", host, ':', join(ports, ","));
}

}  // namespace

bool can_read(const Policy& policy, const std::string& path) {
  return any_covers(policy.fs_readable, path) || can_write(policy, path) ||
         is_read_by_default(policy, path) || (policy.chroot && is_within(path, *policy.chroot)) ||
         std::ranges::any_of(policy.fs_mount, [&](const auto& text) {
           return is_within(path, parse_mount(text).host);
         });
}

bool can_write(const Policy& policy, const std::string& path) {
  return any_covers(policy.fs_writable, path) ||
         (policy.workdir && is_within(path, *policy.workdir)) ||
         std::ranges::any_of(policy.fs_mount, [&](const std::string& text) {
           const MountRequest mount = parse_mount(text);
           return !mount.read_only && is_within(path, mount.host);
         });
}

Policy pin_paths(Policy ceiling) {
  if (holds(ceiling.disable, "net-tcp")) {
    throw PolicyError(
        "with --disable net-tcp no request could narrow the network; use --net-allow 'tcp://*'");
  }
  resolve_paths(ceiling);
  anchor_patterns(ceiling);
  drop_covered(ceiling);
  require_all_fixed(ceiling, ceiling);
  return ceiling;
}

void name_paths_inside(Policy& policy) {
  if (!policy.chroot || policy.chroot == "/") return;
  const auto rename = [&](std::string& path) {
    if (!is_within(path, *policy.chroot)) return;
    path = path == *policy.chroot ? "/" : path.substr(policy.chroot->size());
  };
  std::ranges::for_each(policy.fs_readable, rename);
  std::ranges::for_each(policy.fs_writable, rename);
  if (policy.workdir) rename(*policy.workdir);
}

Policy apply_template(const Policy& ceiling, Policy profile) {
  if (!profile.chroot) profile.chroot = ceiling.chroot;
  resolve_paths(profile);
  drop_covered(profile);
  require_files_within(ceiling, profile);
  require_all_fixed(ceiling, profile);
  require_network_within(ceiling, profile);

  Policy policy;
  for (const Option& option : policy_options()) {
    if (listed(kCheckedByMeaning, option)) continue;
    require_option_within(ceiling, profile, option);
    if (listed(kNotInherited, option)) continue;
    for (const std::string& value : option.get(ceiling)) option.set(policy, value);
  }
  profile.fs_mount.clear();
  if (!profile.cpu_cores.empty()) policy.cpu_cores.clear();
  if (has_network(profile)) policy.net_deny = ceiling.net_deny;
  if (!open_ports(profile).empty()) policy.net_deny_bind = ceiling.net_deny_bind;
  merge_policy(policy, profile);
  return policy;
}

void narrow_network(Policy& policy, const Egress& egress) {
  constexpr std::string_view kEverywhere = "0.0.0.0/0";
  const bool closed = !egress.internet || holds(egress.deny, kEverywhere);
  Texts allowed;
  for (const std::string& entry : egress.allow) {
    const std::string host = host_rule(entry);
    const size_t before = allowed.size();
    for (const std::string& rule : open_rules(policy)) {
      const NetRule outer = parse_net_rule(rule);
      if (hosts_within(parse_net_rule(host), outer)) allowed.push_back(rule_like(host, outer));
    }
    if (allowed.size() == before) exceeds("--net-allow", entry);
  }
  if (closed) {
    policy.net_allow = std::move(allowed);
    if (policy.net_allow.empty()) policy.net_deny.clear();
  }
  for (const std::string& entry : egress.deny) {
    if (has_network(policy) && entry != kEverywhere) policy.net_deny.push_back(host_rule(entry));
  }
}

void narrow_memory(Policy& policy, std::uint64_t bytes) {
  if (bytes > policy.max_memory.value_or(bytes)) exceeds("--max-memory", format_size(bytes));
  policy.max_memory = bytes;
}

std::vector<std::uint64_t> usable_cores(const Policy& policy) {
  std::vector<std::uint64_t> cores = policy.cpu_cores;
  cpu_set_t ours;
  if (cores.empty() && sched_getaffinity(0, sizeof ours, &ours) == 0) {
    for (std::uint64_t core = 0; core < CPU_SETSIZE; ++core) {
      if (CPU_ISSET(core, &ours)) cores.push_back(core);
    }
  }
  return cores;
}

void narrow_cores(Policy& policy, size_t count) {
  std::vector<std::uint64_t> cores = usable_cores(policy);
  if (count > cores.size()) {
    throw PolicyError(cat("cpuCount is ", count, ", but the server has ", cores.size(), " cores"));
  }
  // Sandboxes take turns, or all of them would share the first cores.
  static std::atomic<size_t> next = 0;
  const auto first = static_cast<std::ptrdiff_t>(next.fetch_add(count) % cores.size());
  std::ranges::rotate(cores, cores.begin() + first);
  cores.resize(count);
  policy.cpu_cores = std::move(cores);
}

bool has_network(const Policy& policy) {
  return !open_rules(policy).empty();
}

void close_port(Policy& policy, std::uint16_t port) {
  if (has_network(policy)) policy.net_deny.push_back(cat("127.0.0.1:", port));
}

}  // namespace sandlock::e2b
