// The flags that describe a sandbox's policy.
#pragma once

#include "cli/parser.hpp"
#include "policy/options.hpp"
#include "policy/profile/profile.hpp"
#include "sandlock/policy.hpp"

namespace sandlock::cli {

class PolicyFlags {
 public:
  explicit PolicyFlags(Parser& parser);
  PolicyFlags(const PolicyFlags&) = delete;
  PolicyFlags& operator=(const PolicyFlags&) = delete;

  // As if -p NAME had been typed before the rest.
  void add_profiles(const Arguments& names);
  // After parsing. A profile's own command fills `argv` if that is empty.
  Policy resolve(Arguments& argv) const;

 private:
  void set(const Option& option, const std::string& text);

  Policy policy_;
  std::vector<profile::Source> sources_;
  std::vector<const Option*> switched_off_;  // by --flag=false, against a profile
};

}  // namespace sandlock::cli
