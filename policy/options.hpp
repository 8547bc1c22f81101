// The one list of policy options. Flags, profiles, the protocol and the SDKs are driven by it.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "sandlock/policy.hpp"

namespace sandlock {

// What one value of an option is.
enum class ValueKind : std::uint8_t {
  Switch,  // "true" or "false"
  Text,
  Path,
  Pattern,   // a path that may hold globs
  Variable,  // K=V or K
  Mount,     // VIRTUAL:HOST[:ro]
  Number,
  Port,
  Size,
  Duration,
  Action,  // commit, abort, keep or defer
};

struct Option {
  using Member =
      std::variant<bool Policy::*, std::vector<std::string> Policy::*,
                   std::vector<std::uint64_t> Policy::*, std::optional<std::string> Policy::*,
                   std::optional<std::uint64_t> Policy::*, std::optional<BranchAction> Policy::*,
                   std::optional<std::chrono::milliseconds> Policy::*>;

  std::string_view name;         // in Policy, JSON and Python
  std::string_view flags;        // "-r,--fs-read"; empty if another flag sets it
  std::string_view profile_key;  // "section.key"
  Member member;
  ValueKind kind;
  std::string_view value_name;  // for --help
  std::string_view group;       // for --help
  std::string_view help;
  // Throws PolicyError if one value is wrong in itself, whatever the machine.
  void (*check)(std::string_view) = nullptr;

  [[nodiscard]] bool is_list() const;
  // The long flag, or the name if there is none.
  [[nodiscard]] std::string_view label() const;
  // Adds to a list or replaces a single value. Throws PolicyError, which does not name the option.
  void set(Policy& policy, std::string_view text) const;
  // The values as text that `set` reads back. Empty if the option is unset or off.
  [[nodiscard]] std::vector<std::string> get(const Policy& policy) const;
};

std::span<const Option> policy_options();
// By `name`; null if there is none.
const Option* find_option(std::string_view name);

// The options that `allow` and `revoke` take, by name.
inline constexpr std::string_view kAdjustableOptions =
    "fs_readable fs_writable net_allow net_allow_bind unix_allow http_allow";

inline bool has_workspace(const Policy& policy) {
  return policy.workdir || policy.from_snapshot || policy.workspace || policy.image;
}
inline bool has_own_root(const Policy& policy) {
  return policy.chroot || policy.image;
}
inline bool is_adjustable(const Policy& policy) {
  return policy.adjustable || policy.ask;
}
inline bool has_adjustable_network(const Policy& policy) {
  return policy.adjustable_net || is_adjustable(policy);
}
inline bool has_listening_rules(const Policy& policy) {
  return policy.net_local || !policy.net_allow_bind.empty() || !policy.net_deny_bind.empty();
}
// Whether refused files and calls are recorded, as refused sockets always are.
inline bool records_files(const Policy& policy) {
  return policy.explain || policy.audit || is_adjustable(policy);
}

// Adds `over`'s lists to `base`'s, and lets its single values win.
void merge_policy(Policy& base, const Policy& over);
// For `allow` and `revoke`: with its paths anchored at the current folder, since the supervisor has
// another. Throws PolicyError if it has any other option than theirs, or none.
Policy as_rule_change(const Policy& policy);
// Throws PolicyError if a value or a combination is wrong, whatever the machine.
void validate_policy(const Policy& policy);

inline constexpr std::string_view kNothingToAbort =
    "what is written under -w is never undone; use --workdir DIR";

}  // namespace sandlock
