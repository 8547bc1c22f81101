#pragma once

#include <string>
#include <string_view>

namespace sandlock::e2b {

// One line on stderr.
void notice(std::string_view text);
// The same for a sandbox's warning at its start, unless an earlier sandbox had that one too.
void notice_once(const std::string& warning, std::string_view prefix = {});

}  // namespace sandlock::e2b
