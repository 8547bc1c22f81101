// Profiles, as sandlock-profile(5) describes them. Every function throws PolicyError.
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sandlock/policy.hpp"

namespace sandlock::profile {

struct Source {
  enum class Kind : std::uint8_t { Name, File };

  Kind kind = Kind::Name;
  std::string text;
};

struct Profile {
  Policy policy;
  std::vector<std::string> command;      // [program] exec and args; empty if there is no exec
  std::string without_namespaces;        // what to tell a user whose host refuses them
  std::vector<std::string> labels;       // of the profiles that were applied
  std::set<std::string> optional_paths;  // only from `load_template`
};

// Applies the sources in order, and then `flags`. Relative paths are left relative.
// `may_be_project` is false if a flag switches `as_project` off, on which a profile's marks depend.
Profile load(std::span<const Source> sources, const Policy& flags = {}, bool may_be_project = true);
Profile load_named(std::string_view name, const Policy& flags = {});
Profile load_file(std::string_view path, const Policy& flags = {});
// For a profile that someone else chooses, to be checked against `ceiling`. It creates nothing, and
// hands on only the variables that `ceiling` passes through.
Profile load_template(std::string_view name, const Policy& ceiling);

// The user's profiles and the presets, sorted, each name once.
std::vector<std::string> names();

// Text that loads as exactly this policy and command.
std::string to_toml(const Policy& policy, std::span<const std::string> command = {});

}  // namespace sandlock::profile
