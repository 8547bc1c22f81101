#include "mcp/wording.hpp"

#include "base/path.hpp"
#include "base/text.hpp"
#include "mcp/excerpt.hpp"

namespace sandlock::mcp {
namespace {

constexpr size_t kMostDenials = 10;
constexpr size_t kLongestDenial = 600;

std::string listed(std::string_view opening, std::vector<std::string> items) {
  for (std::string& item : items) item = quote(item);
  return items.empty() ? "" : cat(' ', opening, ' ', join(items, ", "), '.');
}

}  // namespace

std::string describe_sandbox(const Policy& policy) {
  std::string text =
      "These tools work in one Linux sandbox, whose files and background processes last between "
      "calls. Its policy is the user's, and you cannot change it. Each result says what was "
      "refused; if you need that, ask the user.";
  text += policy.image ? " /tmp is for scratch files." : " $TMPDIR is for scratch files.";
  if (policy.workdir) {
    text += cat(" You can change ", quote(absolute_path(*policy.workdir)),
                ", as a private copy that only the user can apply.");
  }
  return text + listed("Writes are real in", policy.fs_writable) +
         listed("You can also read", policy.fs_readable) +
         listed("The network is open to", policy.net_allow);
}

std::string describe_end(const Outcome& outcome) {
  if (!outcome.error.empty()) return escape(outcome.error);
  if (outcome.reason == ExitReason::Exited) return cat("exit code ", outcome.exit_code);
  if (outcome.reason == ExitReason::Timeout) return "timed out, and all that it started was ended";
  if (outcome.reason == ExitReason::Signaled) return cat("ended by signal ", outcome.signal);
  return "ended from outside";
}

std::string describe_denials(std::span<const Denial> denials) {
  std::string text;
  for (const Denial& denial : denials.first(std::min(denials.size(), kMostDenials))) {
    std::string line = cat(denial.operation, ' ', escape(denial.target));
    if (!denial.guard.empty()) {
      line += cat("; the user guards it with ", denial.guard);
    } else if (!denial.allow.empty()) {
      line += "; only the user can permit it, with";
      for (const std::string& word : denial.allow) line += ' ' + shell_quote(word);
    }
    text += cat("[the sandbox refused: ", whole_characters(line, kLongestDenial), "]\n");
  }
  if (denials.size() > kMostDenials)
    text += cat("[and ", denials.size() - kMostDenials, " more]\n");
  return text;
}

}  // namespace sandlock::mcp
