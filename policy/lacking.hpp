// The options of multikernel/sandlock for features that this one lacks, so that every front end
// can say so.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace sandlock {

struct LackingOption {
  std::string_view name;  // in Python; each of these three may be empty
  std::string_view flag;
  std::string_view profile_key;
  std::string_view advice;
};

std::span<const LackingOption> lacking_options();
// By any of its three spellings; null if there is none.
const LackingOption* find_lacking(std::string_view spelling);
std::string describe_lacking(std::string_view spelling, std::string_view advice);

}  // namespace sandlock
