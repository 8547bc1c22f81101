// The fixed messages between the supervisor and init. Both come from one program, so they carry no
// version.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace sandlock::confine {

enum class SessionKind : std::uint8_t {
  Fresh,    // no controlling terminal
  OwnPty,   // fresh, controlled by its stdin
  Callers,  // the caller's session, in a new group
};

// Asks for a command. Its descriptors are, in order: the command's channel; a file of
// NUL-terminated strings (the folder, the paths to try, the arguments, the environment); the three
// streams; any further pipes; and a ruleset, if it needs a file layer of its own.
struct LaunchMessage {
  std::uint32_t paths = 0;
  std::uint32_t arguments = 0;
  std::uint8_t pipes = 0;
  SessionKind session = SessionKind::Fresh;
  bool direct = false;  // init's own child, with no keeper
  bool parked = false;
  bool own_layer = false;
};

// What comes back on a command's channel. The kernel adds the sender's pid.
struct Report {
  enum class Kind : std::uint8_t {
    Keeper,    // from the subreaper of this command alone
    Forked,    // from the command, just before exec or parking; `value` is its pid inside
    Failed,    // `step` failed with errno `value`
    Executed,  // unless Failed came first
    Stopped,   // by signal `value`
    Exited,    // with wait status `value`
    Empty,     // nothing of its tree is left
  };
  enum class Step : std::uint8_t { Fork, Session, Streams, Confine, Folder, Limits, Exec };

  Kind kind = Kind::Failed;
  Step step = Step::Fork;
  std::uint8_t alone = 0;  // for Exited: nothing else is left
  std::int32_t value = 0;
  std::uint64_t cpu_us = 0;
  std::uint64_t peak_bytes = 0;
};

// Nothing unless the bytes are one sensible report; they come from inside the sandbox.
std::optional<Report> parse_report(std::string_view bytes);

// Init's first message on its lifeline is this byte with the seccomp listener and its root folder,
// or else an error's text. Each later one is this byte alone, and says that init has no children
// left.
inline constexpr char kInitOk = '\0';

}  // namespace sandlock::confine
