// What a create request asks for.
#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "e2b/server/ceiling.hpp"
#include "e2b/server/routes.hpp"
#include "policy/profile/profile.hpp"

namespace sandlock::e2b {
namespace {

constexpr std::int64_t kDefaultLifetime = 300;
constexpr std::int64_t kLongestLifetime = 365LL * 24 * 3600;
constexpr std::int64_t kMostMebibytes = 1LL << 30U;
constexpr std::int64_t kMostCores = 4096;

// `secure` always holds, and autoPauseMemory means nothing without autoPause.
constexpr auto kCreateFields = std::to_array<std::string_view>(
    {"templateID", "timeout", "metadata", "envVars", "secure", "allow_internet_access", "network",
     "cpuCount", "memoryMB", "autoPauseMemory", "autoResume"});
constexpr auto kNetworkFields = std::to_array<std::string_view>({"allowOut", "denyOut"});

// A field that we do not know may be a restriction, so it is not ignored.
void require_known(const Fields& fields, std::span<const std::string_view> known) {
  for (const std::string& key : fields.keys_in_use()) {
    if (std::ranges::find(known, key) != known.end()) continue;
    throw Failure(Code::Unimplemented, "sandlock does not support the option " + quote(key));
  }
}

Policy template_policy(const std::string& name, const Policy& ceiling) {
  if (name == "base") return ceiling;
  // Only a listed name is loaded, so that a request cannot name a file.
  const std::vector<std::string> names = profile::names();
  if (std::ranges::find(names, name) == names.end()) {
    refuse(cat("the template ", quote(name), " is not 'base' or a profile",
               " (see `sandlock profile list`)", suggestion(name, names)));
  }
  try {
    return apply_template(ceiling, profile::load_template(name, ceiling));
  } catch (const Error& error) {
    refuse(cat("template ", quote(name), ": ", error.what()));
  }
}

}  // namespace

std::chrono::seconds read_lifetime(const Fields& request) {
  return std::chrono::seconds(
      request.number("timeout", 0, kLongestLifetime).value_or(kDefaultLifetime));
}

TextMap checked_variables(TextMap variables) {
  for (const auto& [name, value] : variables) {
    if (name.empty() || name.find('=') != std::string::npos ||
        (name + value).find('\0') != std::string::npos) {
      refuse("a variable's name is empty or holds '=', or a variable holds a NUL byte");
    }
  }
  return variables;
}

GuestPlan plan_guest(const Fields& request, const Policy& ceiling) {
  const Fields network = request.object("network");
  require_known(request, kCreateFields);
  require_known(network, kNetworkFields);
  if (request.object("autoResume").flag("enabled").value_or(false)) {
    throw Failure(Code::Unimplemented, "sandlock does not support the option 'autoResume'");
  }
  GuestPlan plan{.template_name = request.has("templateID") ? request.text("templateID") : "base",
                 .metadata = request.text_map("metadata"),
                 .variables = checked_variables(request.text_map("envVars")),
                 .lifetime = read_lifetime(request)};
  plan.policy = template_policy(plan.template_name, ceiling);
  narrow_network(plan.policy, {request.flag("allow_internet_access").value_or(true),
                               network.texts("allowOut"), network.texts("denyOut")});
  if (const auto size = request.number("memoryMB", 1, kMostMebibytes)) {
    narrow_memory(plan.policy, static_cast<std::uint64_t>(*size) << 20U);
  }
  if (const auto count = request.number("cpuCount", 1, kMostCores)) {
    narrow_cores(plan.policy, *count);
  }
  return plan;
}

}  // namespace sandlock::e2b
