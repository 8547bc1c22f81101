// The flags that describe a sandbox's policy.
#pragma once

#include "cli/parser.hpp"
#include "sandlock/policy.hpp"

namespace sandlock::cli {

class PolicyFlags {
 public:
  explicit PolicyFlags(Parser& parser);
  PolicyFlags(const PolicyFlags&) = delete;
  PolicyFlags& operator=(const PolicyFlags&) = delete;

  // After parsing. A profile's own command fills `argv` if that is empty.
  Policy resolve(Arguments& argv) const;

 private:
  Policy policy_;
};

}  // namespace sandlock::cli
