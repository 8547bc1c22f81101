#include "supervisor/lifecycle/audit.hpp"

#include <sys/stat.h>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "plan/plan.hpp"
#include "policy/options.hpp"

namespace sandlock::supervisor {

Fd open_audit_file(const Policy& policy) {
  const std::string path = plan::audit_path(policy);
  const auto refuse = [&](std::string_view why) {
    return PolicyError(cat("--audit ", quote(path), ": ", why));
  };
  // An earlier run may have left a link or a FIFO there.
  Fd file = open_path(path, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY,
                      S_IRUSR | S_IWUSR);
  if (!file && errno == ELOOP) throw refuse("it is a link; name the file itself");
  if (!file && errno != ENXIO) throw refuse(describe_errno(errno));
  struct stat info{};
  if (fstat(file.get(), &info) != 0 || !S_ISREG(info.st_mode)) {
    throw refuse("not a regular file; for a stream, use `sandlock events -f`");
  }
  if (info.st_nlink > 1) throw refuse("it has another name, by which it could be written");
  return file;
}

void record_start(broker::EventLog& events, const Policy& policy, bool is_late) {
  events.add("start", broker::Actor::supervisor(),
             {{"folder", protocol::write_bytes(real_path(".").value_or(""))},
              {"complete", records_files(policy)},
              {"late", is_late}});
}

void record_limit(broker::EventLog& events, ExitReason cause, pid_t pid) {
  if (cause != ExitReason::Timeout && !is_resource_limit(cause)) return;
  const protocol::Json limit = protocol::write_outcome({.reason = cause})["reason"];
  events.add("limit", broker::Actor::supervisor(), {{"limit", limit}, {"command", pid}});
}

void record_end(broker::EventLog& events, const Outcome& outcome) {
  if (!events.is_on()) return;
  protocol::Json fields = protocol::write_outcome(outcome);
  // These have had events of their own, or may be very long.
  for (const char* name : {"denials", "changes", "warnings"}) fields.erase(name);
  events.add_end(std::move(fields));
}

}  // namespace sandlock::supervisor
