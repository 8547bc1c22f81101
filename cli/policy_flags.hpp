// The flags that describe a sandbox's policy.
#pragma once

#include "cli/parser.hpp"
#include "policy/profile/draft.hpp"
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
  profile::Draft draft_;
};

}  // namespace sandlock::cli
