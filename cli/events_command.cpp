// `events`: from a live sandbox, from the record of one that has ended, or from a file of --audit.
#include <unistd.h>

#include <array>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/event_summary.hpp"
#include "cli/live_sandbox.hpp"
#include "cli/output.hpp"

namespace sandlock::cli {
namespace {

using TakeLine = std::function<void(std::string_view)>;

void take_lines(std::string_view lines, const TakeLine& take) {
  for (const std::string_view line : split(lines, '\n')) {
    if (!line.empty()) take(line);
  }
}

void read_audit_file(const std::string& path, const TakeLine& take) {
  constexpr size_t kLongestEvent = 1U << 20U;
  const Fd file = open_path(path, O_RDONLY);
  std::array<char, 1U << 16U> buffer;
  std::string rest;
  for (;;) {
    const ssize_t size =
        check(file ? retry([&] { return read(file.get(), buffer.data(), buffer.size()); }) : -1,
              cat("read ", quote(path)));
    if (size == 0) return take_lines(rest, take);
    rest.append(buffer.data(), size);
    const size_t whole = rest.rfind('\n') + 1;
    take_lines(std::string_view(rest).substr(0, whole), take);
    rest.erase(0, whole);
    if (rest.size() > kLongestEvent) throw PolicyError(cat(quote(path), " is no file of --audit"));
  }
}

void read_sandbox(const std::string& name, bool follow, const TakeLine& take) {
  std::optional<protocol::Connection> connection;
  auto message = ask_if_live(connection, name, protocol::request::Events{follow});
  if (!message) take_lines(ended_record(name).events, take);
  while (message && message->get<protocol::reply::Ended>() == nullptr) {
    message->throw_if_error();
    if (const auto* events = message->get<protocol::reply::Events>())
      take_lines(events->lines, take);
    message = follow ? std::optional(connection->receive()) : std::nullopt;
  }
}

}  // namespace

int events_command(const Arguments& arguments) {
  Parser parser("events", "Print what a sandbox has run, reached and been refused, as JSON lines.");
  bool follow = false;
  bool summarize = false;
  std::string source;
  parser.flag("-f,--follow", "Go on until it ends", follow);
  parser.flag("--summary", "Say it in a few lines, for a person", summarize);
  parser.positional("NAME", "The sandbox, or a file of --audit", source);
  parser.parse(arguments);

  EventSummary summary;
  const TakeLine take = [&](std::string_view line) {
    // Our own lines are ASCII, but a file may hold anything.
    summarize ? summary.add(line) : print(escape(line) + '\n');
  };
  const bool is_file = source.find('/') != std::string::npos ||
                       (access(source.c_str(), F_OK) == 0 && !protocol::find_sandbox(source) &&
                        !protocol::read_ended(source));
  if (is_file && follow) throw PolicyError("--follow needs a sandbox; for a file, use `tail -f`");
  if (is_file) {
    read_audit_file(source, take);
  } else {
    read_sandbox(source, follow, take);
  }
  if (summarize) print(summary.text());
  return 0;
}

}  // namespace sandlock::cli
