// A policy as a front end collects it: profiles, and options to lay over them.
#pragma once

#include "policy/options.hpp"
#include "policy/profile/profile.hpp"

namespace sandlock::profile {

struct Draft {
  std::vector<Source> sources;
  Policy options;
  std::vector<const Option*> switched_off;  // set to "false", which overrides a profile

  // Throws PolicyError, which does not name the option.
  void set(const Option& option, std::string_view text);
  // By the name of an option, or "profile" or "profile_file". Throws PolicyError, which names it.
  void set(std::string_view name, std::string_view text);
  // Reads the profiles. Throws PolicyError.
  [[nodiscard]] Profile resolve() const;
};

}  // namespace sandlock::profile
