#include "confine/self.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "confine/grants.hpp"
#include "confine/privileges.hpp"
#include "confine/protections.hpp"
#include "policy/options.hpp"

namespace sandlock::confine {
namespace {

void refuse_supervised_options(const Policy& policy) {
  const auto kernel_only = words(
      "fs_readable fs_writable no_defaults max_open_files max_file_size cpu_cores no_coredump env "
      "clean_env cwd extra_deny_syscalls extra_allow_syscalls allow_degraded disable");
  for (const Option& option : policy_options()) {
    if (std::ranges::count(kernel_only, option.name) == 0 && !option.get(policy).empty()) {
      throw PolicyError(cat(option.label(), " needs a supervisor; drop it, or run supervised"));
    }
  }
}

// Capabilities and cores belong to each thread, as Landlock does before ABI 8.
bool check_threads(const Policy& policy, const Host& host) {
  const auto self = read_process(getpid());
  if (!self || self->threads <= 1) return false;
  if (host.abi < 8 || has_capabilities() || !policy.cpu_cores.empty()) {
    throw PolicyError("this process has other threads that cannot be confined; confine it first");
  }
  return true;
}

}  // namespace

void confine_self(const Policy& policy, const std::optional<std::string>& program) {
  validate_policy(policy);
  refuse_supervised_options(policy);
  const Enforcement enforcement(policy, Host::probe(), /*supervised=*/false);
  const bool threaded = check_threads(policy, enforcement.host());
  const Filter filter = make_filter(enforcement.filter(rules::Rules(policy).needs()));
  const Filter denials = make_denial_filter(policy);
  const ProcessLimits limits = ProcessLimits::from(policy);

  const Ruleset ruleset(enforcement.file_layer());
  add_grants(ruleset, requested_grants(policy));
  if (!policy.no_defaults) {
    std::vector<rules::Grant> grants = default_grants();
    if (program) grants.push_back({*program});
    add_grants(ruleset, grants);
    for (int stream = 0; stream < 3; ++stream) ruleset.allow(stream, stream_rights(stream));
  }

  drop_privileges();
  enforce_shared_layer(enforcement, threaded);
  if (!enforce_ruleset(ruleset.fd(), threaded)) fail("enforce Landlock");
  if (!limits.apply()) fail("apply the resource limits");
  limits.pin_to_cores();
  install_plain_filter(filter);
  if (!denials.empty()) install_plain_filter(denials);
}

}  // namespace sandlock::confine
