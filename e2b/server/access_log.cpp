#include "e2b/server/access_log.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "e2b/wire/encoding.hpp"

namespace sandlock::e2b {
namespace {

constexpr size_t kLongestLoggedText = 200;

}  // namespace

AccessLog::AccessLog(const std::string& path) {
  if (path.empty()) return;
  file_ = path == "-" ? duplicate(STDERR_FILENO)
                      : open_path(path, O_WRONLY | O_CREAT | O_APPEND, S_IRUSR | S_IWUSR);
  if (!file_) fail("open --access-log " + quote(path));
}

void AccessLog::add(const Exchange& exchange, const SandboxPort& target,
                    Clock::duration took) const {
  if (!file_) return;
  const auto shown = [](const std::string& text) {
    return escape(text.substr(0, kLongestLoggedText));
  };
  Object line;
  line.number("version", 1)
      .text("time", format_time(time_now()))
      .text("client", exchange.client_address())
      .text("method", shown(exchange.method()));
  // A path of the sandbox's own server may be a secret itself.
  if (target.port == 0) line.text("path", shown(exchange.path()));
  if (target.port != 0) line.number("port", target.port);
  if (!target.id.empty()) line.text("sandbox", target.id);
  line.number("status", exchange.status())
      .number("ms", std::chrono::duration_cast<std::chrono::milliseconds>(took).count());
  write_all(file_.get(), line.str() + '\n');
}

}  // namespace sandlock::e2b
