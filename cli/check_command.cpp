#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "confine/protections.hpp"
#include "confine/view/apparmor.hpp"
#include "policy/checks.hpp"
#include "protocol/values.hpp"
#include "sandlock/error.hpp"
#include "supervisor/limits/cgroup.hpp"
#include "view/probe.hpp"

namespace sandlock::cli {
namespace {

using protocol::Json;
using Refusal = std::optional<std::string>;

Refusal plain_run_refusal(const confine::Host& host) {
  try {
    std::ignore = confine::Enforcement({}, host, /*supervised=*/true);
    return std::nullopt;
  } catch (const PolicyError& error) {
    return error.what();
  }
}

}  // namespace

int check_command(const Arguments& arguments) {
  Parser parser("check", "Say what this kernel can enforce. It fails if a plain run is refused.");
  bool json = false;
  parser.flag("--json", "Print an object", json);
  bool apparmor = false;
  parser.flag("--apparmor-profile", "Print the profile that lets this program use user namespaces",
              apparmor);
  parser.parse(arguments);
  if (apparmor) {
    if (json) throw PolicyError("give --json or --apparmor-profile, not both");
    print(confine::apparmor_profile());
    return 0;
  }

  const confine::Host host = confine::Host::probe();
  Json report{{"landlock_abi", host.abi}, {"seccomp", host.seccomp}};
  std::vector<std::vector<std::string>> rows{
      {"Landlock", host.abi > 0 ? cat("ABI ", host.abi) : "missing"},
      {"seccomp", host.seccomp ? "yes" : "missing"}};

  for (size_t at = 0; at < kProtectionNames.size(); ++at) {
    const std::string name(kProtectionNames.at(at));
    const auto by = static_cast<size_t>(host.mechanism(static_cast<confine::Protection>(at), true));
    const std::array<Json, 3> mechanisms{nullptr, "landlock", "seccomp"};
    const std::array<std::string, 3> texts{"missing; --allow-degraded " + name + " waives it",
                                           "yes, by Landlock", "yes, by seccomp and the broker"};
    report["protections"][name] = {{"available", by != 0}, {"by", mechanisms.at(by)}};
    rows.push_back({name, texts.at(by)});
  }

  const auto feature = [&](const char* name, const Refusal& refusal) {
    report[name] = {{"available", !refusal}, {"reason", refusal ? Json(*refusal) : Json()}};
    rows.push_back({name, refusal ? "no: " + *refusal : "yes"});
  };
  feature("datagrams", host.has_datagrams() ? Refusal() : confine::kNoDatagramsReason);
  feature("namespaces", view::try_isolation("--isolate, like the other view options,"));
  const auto delegation = supervisor::Cgroup::find_delegation();
  report["limits_by"] = delegation ? "cgroup" : "polling";
  rows.push_back({"limits", delegation
                                ? cat("by a cgroup in ", delegation->folder, ", with ",
                                      join(delegation->controllers, ", "))
                                : "by polling, since no cgroup v2 is delegated to this process"});
  const Refusal refusal = plain_run_refusal(host);
  feature("run", refusal);
  print(json ? protocol::display(report, 2) + '\n' : format_table(rows));
  return refusal ? 1 : 0;
}

}  // namespace sandlock::cli
