// Patterns over absolute paths. Within a name, `*`, `?`, `[...]` and `\` act as in a shell but
// match a leading dot too; a whole name `**` stands for any number of folders.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sandlock {

bool has_wildcard(std::string_view pattern);
// A name always matches itself, so a folder called `[id]` needs no escaping.
bool name_matches(std::string_view pattern, std::string_view name);
// Whether the pattern matches `path` or a folder above it.
bool pattern_covers(std::string_view pattern, std::string_view path);
// Whether a match may lie at or below `path`, with a part other than `**` matching its last name.
bool pattern_passes(std::string_view pattern, std::string_view path);
// Whether a match may lie below `folder`.
bool pattern_goes_below(std::string_view pattern, std::string_view folder);
// The ways in which the pattern can go on below `path`. An empty one means that it covers `path`.
std::vector<std::string> pattern_remainders(std::string_view pattern, std::string_view path);

}  // namespace sandlock
