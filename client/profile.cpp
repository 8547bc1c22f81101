#include "sandlock/profile.hpp"

#include "policy/profile/profile.hpp"

namespace sandlock {

Policy load_profile(const std::string& name, const Policy& extra) {
  return profile::load_named(name, extra).policy;
}

Policy load_profile_file(const std::string& path, const Policy& extra) {
  return profile::load_file(path, extra).policy;
}

std::vector<std::string> list_profiles() {
  return profile::names();
}

}  // namespace sandlock
