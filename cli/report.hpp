// What is printed after a run.
#pragma once

#include "cli/parser.hpp"
#include "sandlock/outcome.hpp"
#include "sandlock/policy.hpp"

namespace sandlock::cli {

class Report {
 public:
  // Adds --quiet.
  explicit Report(Parser& parser);
  Report(const Report&) = delete;
  Report& operator=(const Report&) = delete;

  void warn(const std::string& warning) const;
  void after_run(const Policy& policy, const Outcome& outcome) const;

 private:
  bool quiet_ = false;
};

}  // namespace sandlock::cli
