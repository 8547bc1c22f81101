#include "policy/checks.hpp"

#include <algorithm>
#include <climits>
#include <vector>

#include "base/text.hpp"
#include "policy/http_rules.hpp"
#include "policy/image_reference.hpp"
#include "policy/net_rules.hpp"
#include "policy/units.hpp"
#include "sandlock/error.hpp"

namespace sandlock {
namespace {

void check_choice(std::string_view word, std::string_view what,
                  const std::vector<std::string>& known) {
  if (std::ranges::find(known, word) != known.end()) return;
  throw PolicyError(
      cat(quote(word), " is not ", what, " (", join(known, ", "), ')', suggestion(word, known)));
}

void check_range(std::string_view text, std::uint64_t least, std::uint64_t most) {
  const auto number = to_number<std::uint64_t>(trim(text));
  if (number && *number >= least && *number <= most) return;
  throw PolicyError(cat(quote(text), " is not a whole number from ", least, " to ", most));
}

}  // namespace

void check_protection(std::string_view name) {
  check_choice(name, "a protection", {kProtectionNames.begin(), kProtectionNames.end()});
}

void check_syscall_group(std::string_view name) {
  check_choice(name, "a group that can be allowed", {"sysv_ipc", "ptrace"});
}

void check_variable(std::string_view assignment) {
  if (assignment.empty() || assignment.starts_with('=')) {
    throw PolicyError("a variable needs a name; write K=V or K");
  }
  if (assignment.find('\0') != std::string_view::npos) {
    throw PolicyError("a variable holds a NUL byte");
  }
}

void check_home_file(std::string_view assignment) {
  const auto names = split(assignment.substr(0, assignment.find('=')), '/');
  const auto is_odd = [](std::string_view name) {
    return name.empty() || name == "." || name == ".." || name == "~";
  };
  if (assignment.find('=') == std::string_view::npos || std::ranges::any_of(names, is_odd)) {
    throw PolicyError("write PATH=TEXT, with a PATH below the home, as in .config/app/settings");
  }
}

void check_identity(std::string_view number) {
  check_range(number, 0, UINT_MAX - 1);
}

void check_publication(std::string_view ports) {
  parse_publication(ports);
}

void check_some_time(std::string_view duration) {
  if (parse_duration(duration).count() == 0) throw PolicyError("it must be above zero");
}

void check_cpu_percent(std::string_view number) {
  constexpr std::uint64_t kMostCores = 1024;
  check_range(number, 1, 100 * kMostCores);
}

void check_count(std::string_view number) {
  check_range(number, 1, INT_MAX);
}

void check_above_zero(std::string_view size) {
  if (parse_size(size) == 0) throw PolicyError("the size must be above zero");
}

void check_net_allow(std::string_view rule) {
  parse_net_rule(rule);
}

void check_net_deny(std::string_view rule) {
  if (!parse_net_rule(rule).name.empty()) {
    throw PolicyError(quote(rule) + " is a name, which a program can bypass; give an IP or a CIDR");
  }
}

void check_ports(std::string_view ports) {
  parse_ports(ports);
}

void check_image(std::string_view reference) {
  parse_image_reference(reference);
}

void check_port(std::string_view number) {
  check_range(number, 1, UINT16_MAX);
}

void check_secret(std::string_view rule) {
  parse_secret(rule);
}

void check_credential(std::string_view declaration) {
  parse_credential(declaration);
}

void check_http_rule(std::string_view rule) {
  parse_http_pattern(rule);
}

void check_http_auth(std::string_view rule) {
  parse_http_auth(rule);
}

bool is_architecture_folder(std::string_view path) {
  if (path.starts_with("/usr/")) path.remove_prefix(4);
  return path == "/lib32" || path == "/lib64" || path == "/libx32";
}

MountRequest parse_mount(std::string_view text) {
  std::string_view rest = text;
  const bool read_only = rest.ends_with(":ro");
  if (read_only || rest.ends_with(":rw")) rest.remove_suffix(3);
  const size_t colon = rest.find(':');
  if (!rest.starts_with('/') || colon == std::string_view::npos || colon + 1 == rest.size()) {
    throw PolicyError(
        cat("--fs-mount ", quote(text), " must be VIRTUAL:HOST[:ro], with an absolute VIRTUAL"));
  }
  return {std::string(rest.substr(0, colon)), std::string(rest.substr(colon + 1)), read_only};
}

void check_sandbox_name(std::string_view name) {
  constexpr size_t kLongest = 64;
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz0123456789_-.";
  if (name.empty() || name.size() > kLongest || name.starts_with('-') || name.starts_with('.') ||
      lower(name).find_first_not_of(kLetters) != std::string::npos) {
    throw PolicyError(cat(quote(name), " cannot name a sandbox; use up to ", kLongest,
                          " letters, digits, '_', '-' and '.', not starting with the last two"));
  }
}

void check_argv(std::span<const std::string> argv) {
  if (argv.empty() || argv.front().empty()) throw PolicyError("no program was given to run");
  for (const std::string& argument : argv) {
    if (argument.find('\0') != std::string::npos) throw PolicyError("an argument holds a NUL byte");
  }
}

}  // namespace sandlock
