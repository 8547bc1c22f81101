// What a client can ask of a supervisor; see sandlock-protocol(7).
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "protocol/spawn_request.hpp"
#include "sandlock/access.hpp"
#include "sandlock/policy.hpp"
#include "sandlock/process.hpp"

namespace sandlock::protocol {

namespace request {

using Grace = std::optional<std::chrono::milliseconds>;  // the sandbox's own if unset

struct Create {
  static constexpr std::string_view kType = "create";
  Policy policy;
  std::optional<std::string> name;
  bool detached = false;
};
struct Release {
  static constexpr std::string_view kType = "release";
};
using Spawn = SpawnRequest;
struct Start {
  static constexpr std::string_view kType = "start";
};
struct Attach {
  static constexpr std::string_view kType = "attach";
  std::optional<WindowSize> size;
};
struct Resize {
  static constexpr std::string_view kType = "resize";
  WindowSize size;
};
struct Foreground {
  static constexpr std::string_view kType = "foreground";
};
struct Signal {
  static constexpr std::string_view kType = "signal";
  int number = 0;
  SignalTarget target = SignalTarget::Group;
};
struct Pause {
  static constexpr std::string_view kType = "pause";
};
struct Resume {
  static constexpr std::string_view kType = "resume";
};
struct Terminate {
  static constexpr std::string_view kType = "terminate";
  Grace grace;
};
struct Keep {
  static constexpr std::string_view kType = "keep";
};
struct Discard {
  static constexpr std::string_view kType = "discard";
};
struct Status {
  static constexpr std::string_view kType = "status";
};
struct Inspect {
  static constexpr std::string_view kType = "inspect";
};
struct Logs {
  static constexpr std::string_view kType = "logs";
  bool follow = false;
};
struct Subscribe {
  static constexpr std::string_view kType = "subscribe";
};
struct Wait {
  static constexpr std::string_view kType = "wait";
};
struct Kill {
  static constexpr std::string_view kType = "kill";
  Grace grace;
  bool success = false;
  bool orderly = false;  // as `sandlock kill` is
};
struct Allow {
  static constexpr std::string_view kType = "allow";
  Policy rules;
};
struct Revoke {
  static constexpr std::string_view kType = "revoke";
  Policy rules;
};
struct SetNetwork {
  static constexpr std::string_view kType = "set_network";
  Policy rules;
};
struct Approve {
  static constexpr std::string_view kType = "approve";
};
struct Answer {
  static constexpr std::string_view kType = "answer";
  std::uint64_t question = 0;
  sandlock::Answer answer = sandlock::Answer::No;
};
struct Events {
  static constexpr std::string_view kType = "events";
  bool follow = false;
};
struct Publish {
  static constexpr std::string_view kType = "publish";
  std::string ports;  // as for --publish
};
struct Dial {
  static constexpr std::string_view kType = "dial";
  std::uint16_t port = 0;
};
struct Stats {
  static constexpr std::string_view kType = "stats";
};
struct Hold {
  static constexpr std::string_view kType = "hold";
};
struct LetGo {
  static constexpr std::string_view kType = "let_go";
};

}  // namespace request

using Request =
    std::variant<request::Create, request::Release, request::Spawn, request::Start, request::Attach,
                 request::Resize, request::Foreground, request::Signal, request::Pause,
                 request::Resume, request::Terminate, request::Keep, request::Discard,
                 request::Status, request::Inspect, request::Logs, request::Subscribe,
                 request::Wait, request::Kill, request::Allow, request::Revoke, request::Approve,
                 request::Answer, request::Events, request::Publish, request::Stats, request::Hold,
                 request::LetGo, request::SetNetwork, request::Dial>;

}  // namespace sandlock::protocol
