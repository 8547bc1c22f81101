// What a sandbox may do with files, and the Landlock rules that say so.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "confine/landlock.hpp"
#include "rules/files.hpp"
#include "sandlock/policy.hpp"

namespace sandlock::confine {

// What ordinary programs need.
std::vector<rules::Grant> default_grants();
// The policy's -r and -w, free of links. Throws PolicyError if one does not exist.
std::vector<rules::Grant> requested_grants(const Policy& policy);

// Each grant also under its real path. The given one stays: in another root it may be no link.
std::vector<rules::Grant> follow_links(std::vector<rules::Grant> grants);

// On what `target` is open on.
void add_grant_on(const Ruleset& ruleset, int target, rules::Level level);
void add_grants(const Ruleset& ruleset, std::span<const rules::Grant> grants);
// The rights that let a process reopen one of its own streams; 0 if it needs or may have none.
std::uint64_t stream_rights(int stream);

}  // namespace sandlock::confine
