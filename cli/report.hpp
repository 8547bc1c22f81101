// What is printed after a run.
#pragma once

#include "cli/parser.hpp"
#include "policy/profile/profile.hpp"
#include "sandlock/outcome.hpp"
#include "sandlock/policy.hpp"

namespace sandlock::cli {

class Report {
 public:
  // Adds --quiet.
  explicit Report(Parser& parser);
  Report(const Report&) = delete;
  Report& operator=(const Report&) = delete;

  [[nodiscard]] bool is_quiet() const { return quiet_; }
  void warn(const std::string& warning) const;
  void after_run(const Policy& policy, const Outcome& outcome) const;

 private:
  [[nodiscard]] bool may_be_a_file_denial(const Outcome& outcome) const;

  const Parser& parser_;
  bool quiet_ = false;
};

// Prints an error, on whichever path it arrives.
void report_error(std::string_view message);
// Its error and its warnings.
void report_end(const Outcome& outcome);
// Says where the workspace is, unless `report_end` does.
void report_kept(const Outcome& outcome);
// Lets errors and summaries take the loaded profiles into account.
void note_profiles(const profile::Profile& loaded);

}  // namespace sandlock::cli
