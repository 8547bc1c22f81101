#include "confine/landlock.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"

namespace sandlock::confine {
namespace {

constexpr unsigned LANDLOCK_CREATE_RULESET_VERSION = 1;
constexpr unsigned LANDLOCK_RULE_PATH_BENEATH = 1;
constexpr unsigned LANDLOCK_RESTRICT_SELF_TSYNC = 1U << 3U;

struct [[gnu::packed]] landlock_path_beneath_attr {
  std::uint64_t rights;
  std::int32_t parent;
};

}  // namespace

int landlock_abi() {
  const int abi = std::max(0, static_cast<int>(syscall(SYS_landlock_create_ruleset, nullptr, 0,
                                                       LANDLOCK_CREATE_RULESET_VERSION)));
  const auto text = environment("SANDLOCK_MAX_LANDLOCK_ABI");
  if (!text) return abi;
  const auto cap = to_number<std::uint16_t>(*text);
  if (!cap) throw PolicyError("SANDLOCK_MAX_LANDLOCK_ABI must be a whole number, or unset");
  return std::min<int>(abi, *cap);
}

Ruleset::Ruleset(const Handled& handled)
    : fd_(check(static_cast<int>(syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0)),
                "create a Landlock ruleset")),
      files_(handled.files) {}

bool Ruleset::allow(int target, std::uint64_t rights) const {
  const landlock_path_beneath_attr rule{rights & files_, target};
  if (rule.rights == 0) return false;
  if (syscall(SYS_landlock_add_rule, fd(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0) return true;
  if (errno != EBADFD) fail("add a Landlock rule");
  return false;
}

bool enforce_ruleset(int ruleset, bool all_threads) {
  return syscall(SYS_landlock_restrict_self, ruleset,
                 all_threads ? LANDLOCK_RESTRICT_SELF_TSYNC : 0) == 0;
}

}  // namespace sandlock::confine
