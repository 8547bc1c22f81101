// The debug log: lines appended to the file that SANDLOCK_LOG names. It is off without one.
#pragma once

#include <string_view>

#include "base/text.hpp"

namespace sandlock::supervisor {

// Throws if the file cannot be opened.
void open_log();
void write_log(std::string_view line);

// Never pass a command's arguments or environment.
template <class... Parts>
void log(const Parts&... parts) {
  write_log(cat(parts...));
}

}  // namespace sandlock::supervisor
