#include "cli/style.hpp"

#include <unistd.h>

#include <array>

#include "base/path.hpp"
#include "base/text.hpp"

namespace sandlock::cli {

std::string paint(int stream, Tone tone, std::string_view text) {
  if (environment("NO_COLOR") || environment("TERM").value_or("dumb") == "dumb" ||
      isatty(stream) == 0) {
    return std::string(text);
  }
  constexpr std::array<std::string_view, 3> kCodes{"1", "1;33", "1;31"};
  return cat("\x1b[", kCodes.at(static_cast<size_t>(tone)), 'm', text, "\x1b[0m");
}

}  // namespace sandlock::cli
