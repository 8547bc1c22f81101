// What init reports to the supervisor. A workload that takes init over can send anything.
#include "confine/messages.hpp"
#include "support/fuzz.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  using sandlock::confine::Report;
  if (const auto report = sandlock::confine::parse_report(as_text(data, size))) {
    must(size == sizeof(Report));
    must(report->kind <= Report::Kind::Empty && report->step <= Report::Step::Exec);
  }
  return 0;
}
