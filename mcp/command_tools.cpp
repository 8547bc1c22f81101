// `run`, and the tools for files.
#include <unistd.h>

#include <array>

#include "base/text.hpp"
#include "client/waiting.hpp"
#include "mcp/excerpt.hpp"
#include "mcp/tools.hpp"
#include "mcp/wording.hpp"

namespace sandlock::mcp {
namespace {

constexpr std::chrono::seconds kFileTimeout{30};  // a FIFO may never answer

// The two prefixes that a model takes for granted.
constexpr const char* kExpandPath = R"(case $1 in
  '~' | '~/'*) set -- "$HOME${1#?}" ;;
  '$TMPDIR' | '$TMPDIR/'*) set -- "${TMPDIR:-/tmp}${1#?TMPDIR}" ;;
esac; )";

// Takes what has come, though no more than a pipe can hold. False at its end.
bool take_available(int pipe, Excerpt& output) {
  constexpr int kPiecesInLargestPipe = 16;
  std::array<char, 65536> buffer;
  for (int piece = 0; piece < kPiecesInLargestPipe; ++piece) {
    const ssize_t size = read(pipe, buffer.data(), buffer.size());
    if (size <= 0) return size < 0;
    output.add({buffer.data(), static_cast<size_t>(size)});
  }
  return true;
}

std::string with_newline(const std::string& text) {
  return text.empty() || text.ends_with('\n') ? text : text + '\n';
}

// The deadline is ours, since the supervisor's would also end what is left in the background.
Reply run_line(const Sandbox& sandbox, const Call& call) {
  Pipe pipe = make_pipe();
  set_nonblocking(pipe.read.get());
  constexpr const char* kBestShell =
      R"(command -v bash >/dev/null && exec bash -c "$1"; exec sh -c "$1")";
  Command command{.argv = {"/bin/sh", "-c", kBestShell, "sh", call.text("command")},
                  .out = Stdio::descriptor(pipe.write.get()),
                  .err = Stdio::descriptor(pipe.write.get()),
                  .grant_program = false};
  if (const std::string input = call.text("stdin"); !input.empty()) command.input = input;
  Process process = sandbox.spawn(command, call.stop);
  pipe.write.reset();

  Excerpt output;
  client::Deadline deadline(std::chrono::seconds(call.number("timeout_seconds")));
  bool is_open = true;
  while (process.poll() == nullptr && !call.stop.stop_requested()) {
    if (deadline.passed()) {
      process.request_end({}, /*timed_out=*/true);
      deadline = client::Deadline();
    }
    client::await({{process.fd(), POLLIN, 0}, {is_open ? pipe.read.get() : -1, POLLIN, 0}},
                  deadline, call.stop);
    is_open = is_open && take_available(pipe.read.get(), output);
  }
  const Result& result = process.wait({}, call.stop);
  if (is_open && take_available(pipe.read.get(), output)) {
    process.discard(Descriptor(pipe.read.release()));
  }
  return {cat(with_newline(output.text()), describe_denials(result.denials), '[',
              describe_end(result), ']'),
          !result.success()};
}

// `script` gets the path as $1. Throws what the model should read if it fails.
Result run_on_path(const Sandbox& sandbox, const Call& call, const std::string& script,
                   std::optional<std::string> input = {}) {
  const Result result =
      sandbox.run({.argv = {"/bin/sh", "-c", kExpandPath + script, "sh", call.text("path")},
                   .timeout = kFileTimeout,
                   .input = std::move(input),
                   .capture_limit = kMostShown + 1,
                   .grant_program = false},
                  call.stop);
  if (result.success()) return result;
  throw SandboxError(cat(with_newline(excerpt_of(result.err)), describe_denials(result.denials),
                         result.reason == ExitReason::Exited ? "" : describe_end(result)));
}

// Whole lines, unless the first is too long.
std::string_view fitting_part(std::string_view text) {
  if (text.size() <= kMostShown) return text;
  const size_t end = text.rfind('\n', kMostShown - 1);
  return end == std::string_view::npos ? whole_characters(text, kMostShown)
                                       : text.substr(0, end + 1);
}

// The text is not escaped, since the model may write it back.
Reply read_text(const Sandbox& sandbox, const Call& call) {
  const int first = call.number("first_line");
  const Result result = run_on_path(
      sandbox, call,
      cat(R"([ ! -d "$1" ] || { echo "it is a folder" >&2; exit 1; }; exec <"$1" || exit; )",
          "tail -n +", first, " | head -c ", kMostShown + 1));
  const std::string_view text = fitting_part(result.out);
  if (!is_utf8(text) || text.find('\0') != std::string_view::npos) {
    return {"it is not UTF-8 text; look at it with `run`", true};
  }
  if (text.empty()) return {describe_denials(result.denials) + "[there is no text]"};
  if (text.size() == result.out.size()) return {std::string(text)};
  const auto lines = std::ranges::count(text, '\n');
  if (lines == 0) return {cat(text, "\n[cut: the line is longer; read the rest with `run`]")};
  return {cat(text, "[cut: go on with first_line ", first + lines, ']')};
}

Reply write_text(const Sandbox& sandbox, const Call& call) {
  const std::string content = call.text("content");
  run_on_path(sandbox, call, R"(case $1 in ?*/*) mkdir -p -- "${1%/*}" || exit; esac; cat >"$1")",
              content);
  return {cat("[wrote ", content.size(), " bytes]")};
}

Reply list_folder(const Sandbox& sandbox, const Call& call) {
  const Result result =
      run_on_path(sandbox, call, R"([ -d "$1" ] && set -- "$1/"; exec ls -lA -- "$1")");
  const std::string_view text = fitting_part(result.out);
  return {excerpt_of(text) +
          (text.size() < result.out.size() ? "[cut: list the rest with `run`]" : "")};
}

}  // namespace

void add_command_tools(Tools& tools, Session& session) {
  using enum Parameter::Type;
  const auto in_sandbox = [&session](auto action) {
    return [&session, action](const Call& call) { return action(*session.sandbox(), call); };
  };
  const Parameter path{"path", Text,
                       "Absolute, relative to the starting folder, or from ~ or $TMPDIR"};
  tools.push_back(
      {"run",
       "Run a shell command, and get its output and exit code. Each call starts in the same "
       "folder. "
       "What it leaves in the background goes on. For an interactive program, use terminal_open.",
       {{"command", Text, "A line or a script for bash, or for sh where there is none"},
        {"timeout_seconds", Number, "Then all that it started is ended", 120, 1, 86400},
        {"stdin", Text, "Its input", ""}},
       in_sandbox(run_line)});
  tools.push_back({"read_file",
                   "Read a text file. A long one comes in parts.",
                   {path, {"first_line", Number, "Where to begin", 1, 1, 1'000'000'000}},
                   in_sandbox(read_text),
                   /*only_reads=*/true});
  tools.push_back({"write_file",
                   "Create or replace a text file, and the folders that lead to it.",
                   {path, {"content", Text, "All of its text"}},
                   in_sandbox(write_text)});
  tools.push_back({"list_files",
                   "List a folder, with each entry's type, mode and size.",
                   {{path.name, Text, path.help, "."}},
                   in_sandbox(list_folder),
                   /*only_reads=*/true});
}

}  // namespace sandlock::mcp
