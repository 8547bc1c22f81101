#include "cli/report.hpp"

#include "cli/output.hpp"

namespace sandlock::cli {

Report::Report(Parser& parser) {
  parser.flag("-q,--quiet", "Print no hints or warnings", quiet_);
}

void Report::warn(const std::string& warning) const {
  if (!quiet_) complain(warning);
}

void Report::after_run(const Policy& /*policy*/, const Outcome& outcome) const {
  if (!outcome.error.empty()) complain(outcome.error);
}

}  // namespace sandlock::cli
