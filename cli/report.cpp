#include "cli/report.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/fd.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "cli/denial_text.hpp"
#include "cli/output.hpp"
#include "cli/style.hpp"

namespace sandlock::cli {
namespace {

struct ProfileNotes {
  std::string namespace_advice;
  std::vector<std::string> labels;
};

ProfileNotes& notes() {
  static ProfileNotes noted;
  return noted;
}

// A background job keeps quiet: its line would land in someone's typing, or stop it.
bool someone_is_watching() {
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  return isatty(STDERR_FILENO) != 0 && (foreground < 0 || foreground == getpgrp());
}

// A path that does not exist cannot be protected, and this one makes git pass over those that are.
void warn_of_redirected_git(const Policy& policy) {
  constexpr std::string_view kConfig = ".git/config";
  for (const std::string& guarded : policy.fs_protected) {
    if (!guarded.ends_with(kConfig)) continue;
    const std::string planted = parent_path(guarded) + "/commondir";
    if (faccessat(AT_FDCWD, planted.c_str(), F_OK, AT_SYMLINK_NOFOLLOW) != 0) continue;
    report_error(cat(quote(planted), " makes git take its config and hooks from another folder; ",
                     "unless you made it, delete it before you run git"));
  }
}

}  // namespace

Report::Report(Parser& parser) : parser_(parser) {
  parser.flag("-q,--quiet", "Print no hints, warnings or summary of denials", quiet_);
}

void Report::warn(const std::string& warning) const {
  if (!quiet_) complain(warning);
}

// An interactive shell's status says nothing.
bool Report::may_be_a_file_denial(const Outcome& outcome) const {
  // What programs exit with when they are refused: 101 is Rust's, 128 git's and 243 npm's.
  constexpr std::array kRefused{1, 2, 101, kStatusCannotExecute, 128, 243};
  return std::ranges::count(kRefused, outcome.exit_code) > 0 && parser_.offers("--explain") &&
         !parser_.was_typed("-i") && !parser_.was_typed("--tty");
}

void Report::after_run(const Policy& policy, const Outcome& outcome) const {
  report_end(outcome);
  warn_of_redirected_git(policy);
  if (quiet_) return;
  report_kept(outcome);
  write_all(STDERR_FILENO, name_refused_git_keys(outcome.denials));
  if (outcome.reason == ExitReason::Timeout && someone_is_watching()) {
    complain("the command ran past its --timeout, and was ended");
    if (!policy.explain) return;
  }
  const bool never_ran = outcome.reason == ExitReason::SetupFailed;
  const bool met_limit = is_resource_limit(outcome.reason);
  if (policy.explain) {
    if (never_ran && outcome.denials.empty()) return;
    write_all(STDERR_FILENO, summarize_denials(outcome, policy, notes().labels));
  } else if (outcome.status != 0 && !never_ran && !met_limit && someone_is_watching()) {
    if (!outcome.denials.empty()) {
      write_all(STDERR_FILENO, cat(hint_at_denials(outcome.denials), "; ",
                                   parser_.offers("--explain") ? "--explain" : "`sandlock inspect`",
                                   " shows all\n"));
    } else if (may_be_a_file_denial(outcome)) {
      complain("if a file was denied, --explain names the flag to add");
    }
  }
}

void report_error(std::string_view message) {
  std::string text = cat(paint(STDERR_FILENO, Tone::Error, "sandlock:"), ' ', message, '\n');
  if (!notes().namespace_advice.empty() && message.find("namespace") != std::string_view::npos) {
    text += cat("sandlock: ", notes().namespace_advice, '\n');
  }
  write_all(STDERR_FILENO, text);
}

void report_end(const Outcome& outcome) {
  if (!outcome.error.empty()) report_error(outcome.error);
  for (const std::string& warning : outcome.warnings) complain(warning);
}

void report_kept(const Outcome& outcome) {
  const std::string& name = outcome.workspace;
  const auto names_it = [&](const std::string& text) {
    return text.find(cat(' ', name, '`')) != std::string::npos;
  };
  if (name.empty() || names_it(outcome.error) || std::ranges::any_of(outcome.warnings, names_it)) {
    return;
  }
  complain(cat("the workspace is kept as ", quote(name), "; see `sandlock diff ", name, '`'));
}

void note_profiles(const profile::Profile& loaded) {
  notes() = {escape(loaded.without_namespaces), loaded.labels};
}

}  // namespace sandlock::cli
