#include "cli/denial_text.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/text.hpp"
#include "cli/style.hpp"
#include "supervisor/explain/folders.hpp"
#include "supervisor/explain/sensitive.hpp"

namespace sandlock::cli {
namespace {

using Flag = std::vector<std::string>;

constexpr size_t kMostRows = 10;

bool is_read(const Flag& flag) {
  return flag.size() == 2 && flag[0] == "-r";
}
bool is_write(const Flag& flag) {
  return flag.size() == 2 && flag[0] == "-w";
}

// The fewest flags that permit them all.
std::vector<Flag> flags_for(std::span<const Denial> denials) {
  explain::Paths reads;
  explain::Paths writes;
  std::vector<Flag> others;
  for (const Denial& denial : denials) {
    const Flag& flag = denial.allow;
    if (is_read(flag) || is_write(flag)) {
      (is_read(flag) ? reads : writes).insert(flag[1]);
    } else if (!flag.empty() && std::ranges::find(others, flag) == others.end()) {
      others.push_back(flag);
    }
  }
  explain::drop_nested(writes);
  std::erase_if(reads, [&](const std::string& path) { return explain::is_held(writes, path); });
  explain::gather_reads(reads);
  std::vector<Flag> flags;
  flags.reserve(reads.size() + writes.size() + others.size());
  for (const std::string& path : reads) flags.push_back({"-r", path});
  for (const std::string& path : writes) flags.push_back({"-w", path});
  flags.insert(flags.end(), others.begin(), others.end());
  return flags;
}

std::string_view risk_of(const Flag& flag) {
  if (is_read(flag) || is_write(flag)) return explain::sensitivity(flag[1], is_write(flag));
  if (flag.size() == 2 && flag[0] == "--unix-allow") return explain::socket_sensitivity(flag[1]);
  return {};
}

std::string quoted(Flag flag) {
  for (std::string& word : flag) word = shell_quote(word);
  return join(flag, " ");
}

std::string describe(const Denial& denial) {
  return cat(escape(denial.operation), ' ', escape(denial.target));
}

std::string row(const Denial& denial) {
  if (denial.operation == "more") return cat("  ", denial.count, " more ", escape(denial.target));
  return cat("  ", describe(denial), " (",
             escape(denial.program.substr(denial.program.rfind('/') + 1)),
             denial.count > 1 ? cat(", ", denial.count, " times") : "",
             denial.allow.empty() ? "; no flag permits this)" : ")");
}

}  // namespace

std::string summarize_denials(std::span<const Denial> denials) {
  if (denials.empty()) return "sandlock: nothing was denied\n";
  std::string text = paint(STDERR_FILENO, Tone::Strong, "sandlock: denied:") + '\n';
  for (const Denial& denial : denials.first(std::min(denials.size(), kMostRows))) {
    text += row(denial) + '\n';
  }
  if (denials.size() > kMostRows) {
    text += cat("  and ", denials.size() - kMostRows,
                denials.back().operation == "more" ? " or more" : "",
                " others, which --status-fd lists\n");
  }
  std::vector<std::string> line;
  for (const Flag& flag : flags_for(denials)) {
    line.push_back(quoted(flag));
    const std::string_view risk = risk_of(flag);
    if (risk.empty()) continue;
    text += cat("sandlock: ", paint(STDERR_FILENO, Tone::Warning, "sensitive:"), ' ', line.back(),
                " opens ", risk, '\n');
    line.back() = paint(STDERR_FILENO, Tone::Warning, line.back());
  }
  if (line.empty()) return text;
  return cat(text, paint(STDERR_FILENO, Tone::Strong, "sandlock: to permit this, add:"), "\n  ",
             join(line, " "), '\n');
}

std::string hint_at_denials(std::span<const Denial> denials) {
  const Denial& first = denials.front();
  std::string text = cat("sandlock: denied ", describe(first));
  if (!first.allow.empty()) text += cat("; ", quoted(first.allow), " permits it");
  if (const auto risk = risk_of(first.allow); !risk.empty()) {
    text += cat(" (", paint(STDERR_FILENO, Tone::Warning, "sensitive:"), " it opens ", risk, ')');
  }
  return text;
}

}  // namespace sandlock::cli
