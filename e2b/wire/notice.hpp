#pragma once

#include <string_view>

namespace sandlock::e2b {

// One line on stderr.
void notice(std::string_view text);

}  // namespace sandlock::e2b
