#include "e2b/wire/notice.hpp"

#include <unistd.h>

#include <mutex>
#include <set>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace sandlock::e2b {

void notice(std::string_view text) {
  write_all(STDERR_FILENO, cat("sandlock: ", escape(text), '\n'));
}

void notice_once(const std::string& warning, std::string_view prefix) {
  // Warnings name files, which sandboxes can make without end.
  constexpr size_t kMostRemembered = 1024;
  static std::mutex mutex;
  static std::set<std::string> shown;
  {
    const std::scoped_lock lock(mutex);
    if (shown.size() == kMostRemembered) shown.clear();
    if (!shown.insert(warning).second) return;
  }
  notice(cat(prefix, warning));
}

}  // namespace sandlock::e2b
