// What a supervisor sends, as a reply or as an event; see sandlock-protocol(7).
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "protocol/frame.hpp"
#include "sandlock/access.hpp"
#include "sandlock/outcome.hpp"

namespace sandlock::protocol {

// One entry of `sandlock ports`.
struct ListeningPort {
  std::uint16_t port = 0;
  std::string protocol;
  std::optional<std::string> host_address;  // neither, if the host cannot reach it
  std::optional<std::uint16_t> host_port;

  bool operator==(const ListeningPort&) const = default;
};

// One entry of `sandlock list`. What is not known is unset.
struct Summary {
  std::string name;
  std::string state;
  std::optional<pid_t> pid;
  std::optional<pid_t> supervisor_pid;
  std::vector<std::string> command;
  std::optional<std::string> started_at;
  std::optional<bool> tty;
  std::optional<size_t> processes;
  std::optional<std::vector<ListeningPort>> ports;
};

namespace reply {

struct Ok {
  static constexpr std::string_view kType = "ok";
};
struct Error {
  static constexpr std::string_view kType = "error";
  bool of_policy = false;
  std::string message;

  static Error from(const std::exception& error);
  // As PolicyError or SandboxError.
  [[noreturn]] void raise() const;
};
struct Created {
  static constexpr std::string_view kType = "created";
  std::string name;
  pid_t supervisor_pid = 0;
  std::vector<std::string> warnings;
};
struct Started {
  static constexpr std::string_view kType = "started";
  pid_t pid = 0;  // 0 if it could not be executed
  pid_t inner_pid = 0;
};
struct Foreground {
  static constexpr std::string_view kType = "foreground";
  std::optional<pid_t> pgid;
  std::optional<bool> input_waiting;
};
struct Status {
  static constexpr std::string_view kType = "status";
  Summary sandbox;
};
struct Inspect {
  static constexpr std::string_view kType = "inspect";
  // A document for people and scripts, which clients pass on whole: a newer supervisor's has more.
  std::shared_ptr<const Json> sandbox;
};
struct Log {
  static constexpr std::string_view kType = "log";
  std::string data;
  std::uint64_t skipped = 0;  // bytes that were lost before these
};
struct Exited {
  static constexpr std::string_view kType = "exited";
  Outcome outcome;
  std::vector<int> captured;  // streams; a file for each is attached
  std::vector<int> truncated;
};
struct Ended {
  static constexpr std::string_view kType = "ended";
  Outcome outcome;
  std::vector<pid_t> survivors;
};
struct State {
  static constexpr std::string_view kType = "state";
  std::string state;
};
struct Adjusted {
  static constexpr std::string_view kType = "adjusted";
  std::vector<std::string> warnings;
};
struct Question {
  static constexpr std::string_view kType = "question";
  std::uint64_t question = 0;
  AccessRequest access;
};
// The question is open no longer.
struct Settled {
  static constexpr std::string_view kType = "settled";
  std::uint64_t question = 0;
};
struct Events {
  static constexpr std::string_view kType = "events";
  std::string lines;
};
struct Published {
  static constexpr std::string_view kType = "published";
  std::string url;
};
struct Stats {
  static constexpr std::string_view kType = "stats";
  std::shared_ptr<const Json> sandbox;  // a document, as for Inspect
};
struct Held {
  static constexpr std::string_view kType = "held";
  std::string workspace;  // its folder in the store
};
// From a newer supervisor.
struct Unknown {
  static constexpr std::string_view kType = "unknown";
};

}  // namespace reply

using Reply =
    std::variant<reply::Ok, reply::Error, reply::Created, reply::Started, reply::Foreground,
                 reply::Status, reply::Inspect, reply::Log, reply::Exited, reply::Ended,
                 reply::State, reply::Adjusted, reply::Question, reply::Settled, reply::Events,
                 reply::Published, reply::Stats, reply::Held, reply::Unknown>;

}  // namespace sandlock::protocol
