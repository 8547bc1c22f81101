// Policies and commands, by the names of their options.
#include "base/text.hpp"
#include "capi/guard.hpp"
#include "capi/handles.hpp"
#include "policy/units.hpp"

namespace sandlock::capi {
namespace {

Stdio parse_stdio(std::string_view text) {
  if (text == "inherit") return Stdio::inherit();
  if (text == "pipe") return Stdio::piped();
  if (text == "null") return Stdio::null();
  if (text == "capture") return Stdio::capture();
  const auto number = text.starts_with("fd:") ? to_number<int>(text.substr(3)) : std::nullopt;
  if (!number) throw PolicyError("a stream is inherit, pipe, null, capture or fd:N");
  return Stdio::descriptor(*number);
}

TerminalSize parse_terminal_size(std::string_view text) {
  const auto parts = split(text, 'x');
  const auto rows = to_number<int>(parts.front());
  const auto cols = to_number<int>(parts.back());
  if (parts.size() != 2 || !rows || !cols)
    throw PolicyError("a terminal is ROWSxCOLS, as in 24x80");
  return {*rows, *cols};
}

void set_option(Command& command, std::string_view name, std::string_view value) {
  if (name == "env") {
    command.env.emplace_back(value);
  } else if (name == "cwd") {
    command.cwd = value;
  } else if (name == "timeout") {
    command.timeout = parse_timeout(value);
  } else if (name == "max_cpu_time") {
    command.max_cpu_time = parse_timeout(value);
  } else if (name == "capture_limit") {
    command.capture_limit = parse_size(value);
  } else if (name == "stdin") {
    command.in = parse_stdio(value);
  } else if (name == "stdout") {
    command.out = parse_stdio(value);
  } else if (name == "stderr") {
    command.err = parse_stdio(value);
  } else if (name == "terminal") {
    command.terminal = parse_terminal_size(value);
  } else {
    throw PolicyError(cat("a command has no option ", quote(name), "; sandlock.h lists them"));
  }
}

}  // namespace
}  // namespace sandlock::capi

using sandlock::capi::given;
using sandlock::capi::guard;

const char* sandlock_version() {
  return SANDLOCK_VERSION;
}

sandlock_policy* sandlock_policy_new(sandlock_error** error) {
  return guard(error, [] { return new sandlock_policy; });
}

int sandlock_policy_set(sandlock_policy* policy, const char* name, const char* value,
                        sandlock_error** error) {
  return guard(error, [&] {
    given(policy, "the policy")->draft.set(given(name, "the name"), given(value, "the value"));
    return 0;
  });
}

void sandlock_policy_free(sandlock_policy* policy) {
  delete policy;
}

const char* sandlock_option_name(size_t index) {
  const auto options = sandlock::policy_options();
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): each is a whole literal
  return index < options.size() ? options[index].name.data() : nullptr;
}

sandlock_command* sandlock_command_new(const char* const* argv, sandlock_error** error) {
  return guard(error, [&] {
    sandlock::Command command;
    for (const auto* word = given(argv, "argv"); *word != nullptr; ++word) {
      command.argv.emplace_back(*word);
    }
    return new sandlock_command{std::move(command)};
  });
}

int sandlock_command_set(sandlock_command* command, const char* name, const char* value,
                         sandlock_error** error) {
  return guard(error, [&] {
    sandlock::capi::set_option(given(command, "the command")->command, given(name, "the name"),
                               given(value, "the value"));
    return 0;
  });
}

int sandlock_command_set_input(sandlock_command* command, const void* data, size_t size,
                               sandlock_error** error) {
  return guard(error, [&] {
    const char* bytes = size == 0 ? "" : static_cast<const char*>(given(data, "the input"));
    given(command, "the command")->command.input = std::string(bytes, size);
    return 0;
  });
}

void sandlock_command_free(sandlock_command* command) {
  delete command;
}
