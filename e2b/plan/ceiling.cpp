#include "e2b/plan/ceiling.hpp"

#include <linux/openat2.h>

#include <algorithm>
#include <iterator>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "confine/grants.hpp"
#include "e2b/plan/narrowing.hpp"
#include "policy/checks.hpp"
#include "policy/http_rules.hpp"
#include "policy/net_rules.hpp"
#include "policy/options.hpp"
#include "policy/units.hpp"
#include "policy/value_files.hpp"
#include "rules/rules.hpp"

namespace sandlock::e2b {
namespace {

using Texts = std::vector<std::string>;

bool holds(const Texts& values, std::string_view value) {
  return std::ranges::find(values, value) != values.end();
}

void append_all(Texts& values, const Texts& more) {
  values.insert(values.end(), more.begin(), more.end());
}

bool any_covers(const Texts& folders, const std::string& path) {
  return std::ranges::any_of(folders, [&](const auto& folder) { return is_within(path, folder); });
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
void anchor_patterns(const Policy& ceiling, Policy& policy) {
  const std::string here = absolute_path(".");
  const std::string start = ceiling.cwd.value_or(ceiling.workdir.value_or(here));
  const auto anchor = [](Texts& patterns, const std::string& folder) {
    for (const std::string& pattern : Texts(patterns)) {
      if (!pattern.starts_with('/')) patterns.push_back(join_path(escape_glob(folder), pattern));
    }
  };
  if (start != here) {
    for (Texts* patterns : {&policy.fs_denied, &policy.fs_hidden, &policy.fs_protected}) {
      anchor(*patterns, start);
    }
  }
  if (ceiling.chroot) return;  // an absolute one would name a path inside
  for (const std::string& folder : std::set{here, start}) anchor(policy.fs_excepted, folder);
}

using rules::Level;

// What -r and -w give, which is all that a template can ask for by path.
std::vector<rules::Grant> named_grants(const Policy& policy) {
  std::vector<rules::Grant> grants;
  grants.reserve(policy.fs_readable.size() + policy.fs_writable.size());
  for (const std::string& path : policy.fs_readable) grants.push_back({path, Level::Read});
  for (const std::string& path : policy.fs_writable) grants.push_back({path, Level::Write});
  return grants;
}

std::vector<rules::Grant> grants_with_defaults(const Policy& policy) {
  std::vector<rules::Grant> grants = named_grants(policy);
  if (!policy.no_defaults && !policy.chroot) {
    std::ranges::move(confine::follow_links(confine::default_grants()), std::back_inserter(grants));
  }
  return grants;
}

// Whether any option at all leads to this real path of the host.
bool reaches_host_path(const Policy& policy, const std::string& path, rules::Operation operation) {
  std::vector<rules::Grant> grants = grants_with_defaults(policy);
  if (policy.chroot) grants.push_back({*policy.chroot, Level::Read});
  if (policy.workdir) grants.push_back({*policy.workdir, Level::Write});
  for (const std::string& text : policy.fs_mount) {
    const MountRequest mount = parse_mount(text);
    grants.push_back({mount.host, mount.read_only ? Level::Read : Level::Write});
  }
  return rules::Rules({}, {std::move(grants)}).decide(rules::PathAccess{path, operation}).allowed();
}

void require_within(const rules::Rules& wanted, const rules::Rules& ceiling) {
  const rules::Decision decision = wanted.within(ceiling);
  if (decision.remedy)
    exceeds(find_option(decision.remedy->option)->label(), decision.remedy->value);
  if (!decision.allowed()) throw PolicyError("it would lose one of the server's denials");
}

// For a template with no network, which an inherited --http-deny alone would open.
void drop_http_options(Policy& policy) {
  deny_value_files(policy);  // its supervisor will not hear of them
  policy.http_deny = policy.http_auth = policy.credentials = policy.http_inject_ca = {};
  policy.http_ca = policy.http_key = policy.http_ca_out = std::nullopt;
  policy.http_ports.clear();
}

// How a template's option meets the server's. One that is not listed is a grant that the server
// must have word for word, so that a new option cannot widen anything.
constexpr auto kCheckedByMeaning = std::to_array<std::string_view>(
    {"fs_readable", "fs_writable", "net_allow", "net_deny", "net_allow_bind", "net_deny_bind"});
constexpr auto kFreeToAdd = std::to_array<std::string_view>(
    {"fs_denied", "fs_hidden", "fs_protected", "fs_broker", "as_project", "private_home",
     "no_defaults", "isolate", "no_coredump", "clean_env", "cwd", "grace", "extra_deny_syscalls",
     "explain", "env"});
constexpr auto kLimits = std::to_array<std::string_view>(
    {"max_memory", "max_processes", "max_open_files", "max_file_size", "max_cpu", "max_disk"});
// The grants that a template gets only if it asks for them. Mounts and the workspace are always
// inherited, since they may cover what lies under them.
constexpr auto kNotInherited = std::to_array<std::string_view>(
    {"net_local", "net_private", "port_remap", "unix_allow", "extra_allow_syscalls"});

bool listed(std::span<const std::string_view> names, const Option& option) {
  return std::ranges::find(names, option.name) != names.end();
}

void require_option_within(const Policy& ceiling, const Policy& profile, const Option& option) {
  const Texts allowed = option.get(ceiling);
  for (const std::string& value : option.get(profile)) {
    bool within = listed(kFreeToAdd, option) || holds(allowed, value);
    if (listed(kLimits, option)) {
      within = allowed.empty() || parse_size(value) <= parse_size(allowed.front());
    } else if (option.name == "max_cpu_time") {
      within = !ceiling.max_cpu_time || profile.max_cpu_time <= ceiling.max_cpu_time;
    } else if (option.name == "net_private") {
      within = rules::NetworkRules(ceiling).is_local();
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

}  // namespace

bool can_read(const Policy& policy, const std::string& path) {
  return reaches_host_path(policy, path, rules::Operation::Read);
}

bool can_write(const Policy& policy, const std::string& path) {
  return reaches_host_path(policy, path, rules::Operation::Create);
}

Policy pin_paths(Policy ceiling) {
  // Each sandbox has a home of its own, which does not last.
  append_all(ceiling.fs_readable, std::exchange(ceiling.home_caches, {}));
  if (holds(ceiling.disable, "net-tcp")) {
    throw PolicyError(
        "with --disable net-tcp no request could narrow the network; use --net-allow 'tcp://*'");
  }
  if (!ceiling.home_files.empty()) {
    throw PolicyError("--home-file is for one sandbox; put the file in a template's snapshot");
  }
  if (!ceiling.publish.empty()) {
    throw PolicyError("--publish is for one sandbox; use --net-private, and `sandlock publish ID`");
  }
  for (const KeptValue& kept : kept_values(ceiling)) {
    if (kept.source.kind != ValueSource::Kind::Descriptor) continue;
    throw PolicyError(kept.label() + ": each sandbox reads the value anew; use env: or file:");
  }
  resolve_paths(ceiling);
  anchor_patterns(ceiling, ceiling);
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

bool is_private_place(const std::string& path) {
  return path == "/tmp" || path == "/dev/shm";
}

void drop_spare_grants(profile::Profile& profile, const Policy& ceiling, bool has_private_places) {
  const rules::Rules allowed({}, {grants_with_defaults(ceiling)});
  const auto drop = [&](Texts& paths, rules::Operation operation) {
    std::erase_if(paths, [&](const std::string& path) {
      const std::string real = real_path(path).value_or(path);
      const bool is_spare =
          profile.optional_paths.contains(path) || (has_private_places && is_private_place(path));
      return is_spare && !allowed.decide(rules::PathAccess{real, operation}).allowed();
    });
  };
  drop(profile.policy.fs_readable, rules::Operation::Read);
  drop(profile.policy.fs_writable, rules::Operation::Write);
}

Policy apply_template(const Policy& ceiling, Policy profile) {
  profile.home_caches.clear();
  if (profile.net_allow_bind.empty()) profile.net_allow_bind = ports_opened_by_denials(profile);
  if (ceiling.net_private || ceiling.net_local) {
    profile.net_private = !profile.net_local;
  } else if (profile.as_project && !rules::NetworkRules(ceiling).is_local()) {
    profile.net_private = false;  // for a project it is only a default
  }
  // A project may make these calls, which only the server can permit.
  for (const char* group : {"ptrace", "sysv_ipc"}) {
    if (profile.as_project && !ceiling.as_project && !holds(profile.extra_allow_syscalls, group)) {
      profile.extra_deny_syscalls.emplace_back(group);
    }
  }
  if (!profile.chroot) profile.chroot = ceiling.chroot;
  resolve_paths(profile);
  anchor_patterns(ceiling, profile);
  drop_covered(profile);
  const rules::NetworkRules asked(profile);
  if (asked.connects()) append_all(profile.net_deny, ceiling.net_deny);
  if (asked.opens_ports() || asked.is_local())
    append_all(profile.net_deny_bind, ceiling.net_deny_bind);
  require_within(rules::Rules(profile, {named_grants(profile)}),
                 rules::Rules(ceiling, {grants_with_defaults(ceiling)}));
  require_all_fixed(ceiling, profile);

  Policy policy;
  for (const Option& option : policy_options()) {
    if (listed(kCheckedByMeaning, option)) continue;
    require_option_within(ceiling, profile, option);
    if (listed(kNotInherited, option)) continue;
    for (const std::string& value : option.get(ceiling)) option.set(policy, value);
  }
  profile.fs_mount.clear();
  if (!profile.cpu_cores.empty()) policy.cpu_cores.clear();
  merge_policy(policy, profile);
  // A relative exception would follow it to its own first folder.
  if (profile.cwd && profile.cwd != ceiling.cwd) {
    std::erase_if(policy.fs_excepted, [](const auto& one) { return !one.starts_with('/'); });
  }
  if (!asked.connects() && hosts_opened_for_http(policy).empty()) drop_http_options(policy);
  if (needs_proxy(policy)) {
    // It inherits these, and with them a network that it may not have asked for.
    if (!asked.connects())
      for (const std::string& rule : ceiling.net_deny) add_denial(policy, rule);
    require_within(rules::Rules(policy), rules::Rules(ceiling));
  }
  return policy;
}

}  // namespace sandlock::e2b
