#include "cli/denial_text.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/path.hpp"
#include "base/text.hpp"
#include "cli/style.hpp"
#include "explain/folders.hpp"
#include "explain/sensitive.hpp"
#include "policy/profile/store.hpp"

namespace sandlock::cli {
namespace {

using Flag = std::vector<std::string>;

constexpr size_t kMostRows = 10;
// Places in the home folder that a preset grants, or steers its tools away from.
constexpr std::array<std::pair<std::string_view, std::string_view>, 6> kPresetPlaces{{
    {"git", ".gitconfig .config/git/config .config/git/ignore"},
    {"python", ".pyenv .local/share/uv/python .cache/pip .cache/uv"},
    {"node", ".nvm .volta .local/share/fnm .npm"},
    {"rust", ".rustup .cargo/bin .cargo/registry"},
    {"go", "go/pkg/mod .cache/go-build"},
    {"java", ".sdkman .jdks .m2/repository .gradle"},
}};

bool is_read(const Flag& flag) {
  return flag.size() == 2 && flag[0] == "-r";
}
bool is_write(const Flag& flag) {
  return flag.size() == 2 && flag[0] == "-w";
}

std::vector<Flag> split_flags(const std::vector<std::string>& arguments) {
  std::vector<Flag> flags;
  for (const std::string& word : arguments) {
    if (flags.empty() || word.starts_with('-')) flags.emplace_back();
    flags.back().push_back(word);
  }
  return flags;
}

// A port of this machine's, from the range that the kernel picks in.
bool names_random_port(const Flag& flag) {
  constexpr int kFirstEphemeral = 32768;
  if (!explain::names_loopback(flag) && flag[0] != "--net-allow-bind") return false;
  return to_number<int>(flag.back().substr(flag.back().rfind(':') + 1)) >= kFirstEphemeral;
}

// The fewest flags that permit them all.
std::vector<Flag> flags_for(std::span<const Denial> denials) {
  explain::Paths reads;
  explain::Paths writes;
  std::vector<Flag> others;
  for (const Denial& denial : denials) {
    for (const Flag& flag : split_flags(denial.allow)) {
      if (is_read(flag) || is_write(flag)) {
        (is_read(flag) ? reads : writes).insert(flag[1]);
      } else if (std::ranges::find(others, flag) == others.end()) {
        others.push_back(flag);
      }
    }
  }
  // Several of them mean that they are picked anew each time.
  if (std::ranges::count_if(others, names_random_port) > 1)
    std::erase_if(others, names_random_port);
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

std::string quoted(Flag flag) {
  for (std::string& word : flag) word = shell_quote(word);
  return join(flag, " ");
}

std::string describe(const Denial& denial) {
  return cat(escape(denial.operation), ' ', escape(denial.target));
}

std::string row(const Denial& denial) {
  if (denial.operation == "more") return cat("  ", denial.count, " more ", escape(denial.target));
  std::string remark = denial.allow.empty() ? "; no flag permits this" : "";
  if (!denial.guard.empty()) remark = cat("; guarded as by ", escape(denial.guard));
  if (denial.guard == "--fs-hide") remark += ", so it is empty";
  return cat("  ", describe(denial), " (",
             escape(denial.program.substr(denial.program.rfind('/') + 1)),
             denial.count > 1 ? cat(", ", denial.count, " times") : "", remark, ')');
}

// A program that stops at its first denial would take a round for each file of its toolchain.
std::string offer_presets(std::span<const Denial> denials, std::span<const std::string> profiles) {
  const std::string home = explain::real_home();
  std::string text;
  for (const auto& [name, places] : kPresetPlaces) {
    const auto preset = profile::find_preset(name);
    if (!preset || std::ranges::count(profiles, preset->label) > 0) continue;
    const auto was_denied = [&](std::string_view place) {
      return std::ranges::any_of(denials, [&](const Denial& denial) {
        return is_within(denial.target, join_path(home, place));
      });
    };
    if (std::ranges::any_of(words(places), was_denied)) {
      text += cat("sandlock: try -p ", name, " first, which grants what that toolchain needs\n");
    }
  }
  const bool uses_git = std::ranges::any_of(denials, [](const Denial& denial) {
    return denial.guard.empty() && denial.target.find("/.git/") != std::string::npos;
  });
  if (uses_git &&
      std::ranges::count(profiles,
                         profile::find_preset("project").value_or(profile::Stored{}).label) == 0) {
    text += "sandlock: try -p project first, which grants git's data and guards its hooks\n";
  }
  return text;
}

std::string offer_narrower_grant(std::span<const Denial> denials) {
  const auto wide = std::ranges::find_if(denials, [](const Denial& denial) {
    return denial.operation == "create" && denial.guard.empty() &&
           explain::is_shared(parent_path(denial.target));
  });
  if (wide == denials.end()) return "";
  return cat("sandlock: ",
             wide->allow.empty() ? "no flag should open your whole home folder;" : "to open less,",
             " create it yourself and add ", quoted({"-w", wide->target}), '\n');
}

std::string name_overriding_rules(std::span<const Denial> denials, const Policy& policy) {
  std::vector<std::string> rules;
  const auto add = [&](const char* flag, const std::vector<std::string>& values) {
    for (const std::string& value : values) rules.push_back(quoted({flag, value}));
  };
  const auto is_final = [&](bool of_path) {
    return std::ranges::any_of(denials, [&](const Denial& denial) {
      if (of_path) return !denial.guard.empty();
      return denial.allow.empty() &&
             std::ranges::count(words("bind connect listen send"), denial.operation) > 0;
    });
  };
  if (is_final(true)) {
    add("--fs-deny", policy.fs_denied);
    add("--fs-hide", policy.fs_hidden);
    add("--fs-protect", policy.fs_protected);
  }
  if (is_final(false)) {
    add("--net-deny", policy.net_deny);
    add("--net-deny-bind", policy.net_deny_bind);
  }
  if (std::ranges::any_of(denials, [](const Denial& denial) {
        return denial.operation == "http" && denial.allow.empty();
      })) {
    add("--http-deny", policy.http_deny);
  }
  return rules.empty() ? "" : cat("sandlock: these win over any grant: ", join(rules, " "), '\n');
}

std::string offer_exception(std::span<const Denial> denials) {
  const auto guarded =
      std::ranges::find_if(denials, [](const Denial& one) { return !one.guard.empty(); });
  if (guarded == denials.end()) return "";
  const bool of_folder = guarded->operation == "create";
  return cat(
      "sandlock: a guard keeps a secret in, or keeps the host from running what the command ",
      "writes; to give that up, add ",
      quoted(
          {"--fs-except", escape_glob(of_folder ? parent_path(guarded->target) : guarded->target)}),
      '\n');
}

std::string note_replaced_files(std::span<const Denial> denials, const Policy& policy) {
  std::string text;
  for (const auto* grants : {&policy.fs_readable, &policy.fs_writable}) {
    for (const std::string& grant : *grants) {
      const auto was_lost = [real = real_path(grant)](const Denial& denial) {
        return denial.target == real && denial.guard.empty() &&
               (denial.allow.empty() || denial.allow.back() == parent_path(denial.target)) &&
               (denial.operation == "read" || denial.operation == "write");
      };
      if (std::ranges::none_of(denials, was_lost)) continue;
      text += cat("sandlock: ", quote(grant), " was replaced during the run, and its grant stayed ",
                  "with the old file; grant its folder\n");
    }
  }
  return text;
}

std::string note_inner_sandbox(std::span<const Denial> denials) {
  const auto builder = std::ranges::find_if(denials, [](const Denial& denial) {
    return denial.operation == "syscall" &&
           std::ranges::count(words("chroot clone mount pivot_root setns unshare"), denial.target) >
               0;
  });
  if (builder == denials.end()) return "";
  return cat("sandlock: ", quote(builder->program.substr(builder->program.rfind('/') + 1)),
             " tried to build a sandbox of its own, which cannot work inside this one; switch its ",
             "own off, as Chromium's --no-sandbox does\n");
}

}  // namespace

std::string name_refused_git_keys(std::span<const Denial> denials) {
  std::vector<std::string> keys;
  for (const Denial& denial : denials) {
    if (denial.operation == "git-config" && keys.size() < kMostRows)
      keys.push_back(quote(denial.target));
  }
  if (keys.empty()) return "";
  return cat("sandlock: refused to change ", join(keys, ", "), " in git's config, since git obeys ",
             "it outside the sandbox; set it outside, or use `git -c`\n");
}

std::string summarize_denials(const Outcome& outcome, const Policy& policy,
                              std::span<const std::string> profiles) {
  const std::span<const Denial> denials = outcome.denials;
  const std::string_view all_is_well = "sandlock: the command succeeded, so nothing is needed";
  if (denials.empty()) {
    return cat(outcome.status == 0 ? cat(all_is_well, "; ") : "sandlock: ", "nothing was denied\n");
  }
  std::string text = paint(STDERR_FILENO, Tone::Strong, "sandlock: denied:") + '\n';
  for (const Denial& denial : denials.first(std::min(denials.size(), kMostRows))) {
    text += row(denial) + '\n';
  }
  if (denials.size() > kMostRows) {
    text += cat("  and ", denials.size() - kMostRows,
                denials.back().operation == "more" ? " or more" : "",
                " others, which --status-fd lists\n");
  }
  if (outcome.status == 0) return cat(text, all_is_well, '\n');
  std::vector<std::string> line;
  for (const Flag& flag : flags_for(denials)) {
    line.push_back(quoted(flag));
    const std::string_view risk = explain::risk_of(flag);
    if (risk.empty()) continue;
    text += cat("sandlock: ", paint(STDERR_FILENO, Tone::Warning, "sensitive:"), ' ', line.back(),
                " opens ", risk, '\n');
    line.back() = paint(STDERR_FILENO, Tone::Warning, line.back());
  }
  text += name_overriding_rules(denials, policy) + offer_exception(denials) +
          note_replaced_files(denials, policy) + note_inner_sandbox(denials) +
          offer_narrower_grant(denials) + offer_presets(denials, profiles);
  if (line.empty()) return text;
  return cat(text, paint(STDERR_FILENO, Tone::Strong, "sandlock: to permit this, add:"), "\n  ",
             join(line, " "), '\n');
}

std::string hint_at_denials(std::span<const Denial> denials) {
  const Denial& first = denials.front();
  std::string text = cat("sandlock: denied ", describe(first));
  if (!first.allow.empty()) text += cat("; ", quoted(first.allow), " permits it");
  if (const auto risk = explain::risk_of(first.allow); !risk.empty()) {
    text += cat(" (", paint(STDERR_FILENO, Tone::Warning, "sensitive:"), " it opens ", risk, ')');
  }
  return text;
}

}  // namespace sandlock::cli
