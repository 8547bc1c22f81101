// What a sandbox may do with files, and the Landlock rules that say so.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "confine/landlock.hpp"
#include "sandlock/policy.hpp"

namespace sandlock::confine {

enum class Access : std::uint8_t {
  Read,    // and execute
  Write,   // everything, metadata too
  Device,  // read, write and ioctl, but no change to the node itself
};

struct Grant {
  std::string path;  // absolute, as seen inside
  Access access = Access::Read;
  bool optional = false;            // it may be missing
  std::vector<std::string> except;  // paths below a read grant that it leaves out
  bool public_only = false;         // it leaves out whatever others may not read
  bool indexed = true;              // and may keep an index for that, in /run
};

// What ordinary programs need.
std::vector<Grant> default_grants();
// The policy's -r and -w, free of links. Throws PolicyError if one does not exist.
std::vector<Grant> requested_grants(const Policy& policy);

void add_grants(const Ruleset& ruleset, std::span<const Grant> grants);
// The rights that let a process reopen one of its own streams; 0 if it needs or may have none.
std::uint64_t stream_rights(int stream);

}  // namespace sandlock::confine
