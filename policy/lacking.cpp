#include "policy/lacking.hpp"

#include <array>

#include "base/text.hpp"

namespace sandlock {
namespace {

constexpr std::string_view kRemove = "remove it";
constexpr std::string_view kAsk = "on_access decides what would be refused";
constexpr std::string_view kFork = "fork() copies a sandbox's files, and no process";
constexpr std::string_view kCollapse = "`learn` picks folders by itself, so edit its profile";

constexpr auto kLacking = std::to_array<LackingOption>({
    {"random_seed", "--random-seed", "determinism.random_seed", kRemove},
    {"time_start", "--time-start", "determinism.time_start", kRemove},
    {"deterministic_dirs", "--deterministic-dirs", "determinism.deterministic_dirs", kRemove},
    {"no_randomize_memory", "--no-randomize-memory", "determinism.no_randomize_memory", kRemove},
    {"no_huge_pages", "--no-huge-pages", "program.no_huge_pages", kRemove},
    {"num_cpus", "--num-cpus", "limits.num_cpus", "--cpu-cores limits the cores that it uses"},
    {"gpu_devices", "--gpu", "limits.gpu_devices", kRemove},
    {"policy_fn", "", "", kAsk},
    {"notif_policy", "", "", kAsk},
    {"init_fn", "", "", kFork},
    {"work_fn", "", "", kFork},
    {"", "--collapse", "", kCollapse},
    {"", "--collapse-prefix", "", kCollapse},
    {"", "--force-sensitive-collapse", "", kCollapse},
});

}  // namespace

std::span<const LackingOption> lacking_options() {
  return kLacking;
}

const LackingOption* find_lacking(std::string_view spelling) {
  if (spelling.empty()) return nullptr;
  for (const LackingOption& option : kLacking) {
    if (spelling == option.name || spelling == option.flag || spelling == option.profile_key) {
      return &option;
    }
  }
  return nullptr;
}

std::string describe_lacking(std::string_view spelling, std::string_view advice) {
  return cat(escape(spelling), " is a feature of multikernel/sandlock that this sandlock lacks; ",
             advice);
}

}  // namespace sandlock
