#include "e2b/wire/notice.hpp"

#include <unistd.h>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace sandlock::e2b {

void notice(std::string_view text) {
  write_all(STDERR_FILENO, cat("sandlock: ", escape(text), '\n'));
}

}  // namespace sandlock::e2b
