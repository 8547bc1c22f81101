#include "confine/messages.hpp"

#include <csignal>
#include <cstring>

namespace sandlock::confine {

std::optional<Report> parse_report(std::string_view bytes) {
  Report report;
  if (bytes.size() != sizeof report) return std::nullopt;
  std::memcpy(static_cast<void*>(&report), bytes.data(), sizeof report);
  if (report.kind > Report::Kind::Empty || report.step > Report::Step::Exec || report.value < 0 ||
      (report.kind == Report::Kind::Stopped && report.value >= NSIG)) {
    return std::nullopt;
  }
  return report;
}

}  // namespace sandlock::confine
