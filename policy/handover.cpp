#include "policy/handover.hpp"

#include <unistd.h>

#include <array>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "policy/options.hpp"

namespace sandlock {
namespace {

// NAME=VALUE entries follow it, each ended by a NUL.
constexpr std::string_view kHandoverVersion = "version=1";

}  // namespace

void Handover::add(std::string_view name, std::string_view value) {
  entries_ += cat(name, '=', value, '\0');
}

void Handover::exec(const std::string& helper, const Policy& policy) {
  for (const Option& option : policy_options()) {
    for (const std::string& value : option.get(policy)) add(option.name, value);
  }
  add("program", own_program());
  const std::string program = find_helper(helper);
  const Fd file = make_memfd("settings", cat(kHandoverVersion, '\0', entries_));
  const std::string inherited = cat(check(dup(file.get()), "pass on the settings"));
  const std::array<const char*, 3> argv{program.c_str(), inherited.c_str(), nullptr};
  execv(program.c_str(), const_cast<char* const*>(argv.data()));
  fail("run " + quote(program));
}

Policy read_handover(std::string_view descriptor, std::string_view command,
                     const std::function<bool(std::string_view, std::string_view)>& take) {
  const Fd file(to_number<int>(descriptor).value_or(-1));
  const std::string text = read_all(file.get()).value_or("");
  auto entries = split(text, '\0');
  if (entries.front() != kHandoverVersion) {
    throw PolicyError(cat("sandlock-", command, " is started by the `sandlock ", command,
                          "` that it was built with"));
  }
  Policy policy;
  for (const std::string_view entry : std::span(entries).subspan(1)) {
    if (entry.empty()) continue;
    const std::string_view name = entry.substr(0, entry.find('='));
    const std::string_view value = entry.substr(std::min(name.size() + 1, entry.size()));
    if (const Option* option = find_option(name)) {
      option->set(policy, value);
    } else if (!take(name, value)) {
      throw PolicyError(
          cat("sandlock-", command, " is older than sandlock: it lacks ", quote(name)));
    }
  }
  return policy;
}

}  // namespace sandlock
