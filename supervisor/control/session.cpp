#include "supervisor/control/session.hpp"

#include <sys/stat.h>

#include <csignal>

#include "base/text.hpp"
#include "policy/units.hpp"
#include "protocol/connection.hpp"
#include "protocol/messages.hpp"
#include "supervisor/control/describe.hpp"
#include "supervisor/lifecycle/status.hpp"

namespace sandlock::supervisor {
namespace {

using protocol::Frame;
using protocol::Json;

constexpr size_t kMostPendingReplies = 64;

auto now(Json body) {
  return [body = std::move(body)]() mutable { return Frame{std::move(body)}; };
}

auto ok() {
  return now({{"type", "ok"}});
}

std::optional<std::chrono::milliseconds> read_grace(const Json& body) {
  if (!body.contains("grace_ms")) return std::nullopt;
  return parse_duration(body["grace_ms"].dump() + "ms");
}

Frame started_frame(const Command& command, std::vector<Fd> fds) {
  return {{{"type", "started"}, {"pid", command.pid()}, {"inner_pid", command.inner_pid()}},
          std::move(fds)};
}

Frame exited_frame(const Command& command, const Outcome& outcome) {
  Frame frame{{{"type", "exited"}, {"captured", Json::array()}, {"truncated", Json::array()}}};
  for (const int stream : {1, 2}) {
    const Capture& capture = command.capture(stream);
    if (capture.truncated) frame.body["truncated"].push_back(stream);
    if (!capture.file) continue;
    frame.body["captured"].push_back(stream);
    frame.fds.push_back(duplicate(capture.file.get()));
    lseek(capture.file.get(), 0, SEEK_SET);
  }
  protocol::put_outcome(frame, outcome);
  return frame;
}

Frame ended_frame(const Sandbox& sandbox, const Outcome& outcome) {
  Json survivors = Json::array();
  for (const ProcessInfo& survivor : sandbox.survivors()) survivors.push_back(survivor.pid);
  Frame frame{{{"type", "ended"}, {"survivors", survivors}}};
  protocol::put_outcome(frame, outcome);
  return frame;
}

}  // namespace

Session::Session(Sandbox& sandbox, Fd socket, protocol::FrameReader reader, pid_t client,
                 bool owner, Callback on_activity)
    : sandbox_(sandbox),
      peer_(sandbox.loop(), std::move(socket), std::move(reader), std::move(on_activity)),
      client_(client),
      owner_(owner) {}

void Session::update() {
  for (;;) {
    while (send_replies()) continue;
    const bool waiting = (starting_ && !peer_.closed()) || replies_.size() >= kMostPendingReplies;
    if (waiting) peer_.limit_backlog();
    auto request = waiting ? std::nullopt : peer_.receive();
    if (!request) break;
    try {
      replies_.push_back(dispatch(*request));
    } catch (const std::exception& error) {
      replies_.emplace_back(now(protocol::error_body(error)));
    }
  }
  if (!peer_.finished()) return;
  if (std::exchange(owner_, false)) sandbox_.end(ExitReason::Killed);
  if (std::exchange(bound_, false) && !command_->outcome()) command_->terminate(ExitReason::Killed);
  if (replies_.empty() && peer_.drained() && !log_offset_) peer_.hang_up();
}

// True if one was sent.
bool Session::send_replies() {
  try {
    send_events();
    auto frame = replies_.empty() ? std::nullopt : replies_.front()();
    if (!frame) return false;
    replies_.pop_front();
    peer_.send(std::move(*frame));
    return true;
  } catch (const Error& error) {
    peer_.send({protocol::error_body(error)});
    peer_.hang_up();
    replies_.clear();
    return false;
  }
}

void Session::send_events() {
  if (command_ && !starting_ && !told_exit_) {
    if (const auto& outcome = command_->outcome()) {
      told_exit_ = true;
      peer_.send(exited_frame(*command_, *outcome));
    }
  }
  // Only when the last piece has gone, so that a slow follower costs no memory.
  if (!log_offset_ || !replies_.empty() || (!peer_.drained() && !sandbox_.ended())) return;
  if (*log_offset_ < sandbox_.output().end()) peer_.send(next_log());
  if (const auto& outcome = sandbox_.outcome()) {
    log_offset_.reset();
    peer_.send(ended_frame(sandbox_, *outcome));
  }
}

Session::Reply Session::dispatch(Request& request) {
  const std::string type = request.type();
  if (type == "spawn") return spawn(request);
  if (type == "attach") return attach(request);
  if (type == "signal") return signal(request);
  if (type == "terminate") return terminate(request);
  if (type == "logs") return logs(request);
  if (type == "kill") return end(request);
  if (type == "wait") return await_end();
  if (type == "status") return now({{"type", type}, {"sandbox", summarise(sandbox_)}});
  if (type == "inspect") return now({{"type", type}, {"sandbox", inspect(sandbox_)}});
  if (type == "foreground") {
    Json body = describe_foreground(command(), pty());
    body["type"] = type;
    return now(std::move(body));
  }

  if (type == "start") {
    command().unpark();
  } else if (type == "resize") {
    pty().resize(protocol::read_window_size(request.body));
  } else if (type == "pause") {
    sandbox_.pause(command_.get());
  } else if (type == "resume") {
    sandbox_.resume(command_.get());
  } else if (type == "keep") {
    command().cancel_deadline();
    bound_ = false;
  } else if (type == "discard") {
    for (Fd& pipe : request.fds) sandbox_.discards().add(std::move(pipe));
  } else if (type == "release") {
    if (std::exchange(owner_, false)) sandbox_.mark_released();
  } else {
    throw SandboxError(cat("there is no request ", quote(type.substr(0, 64))));
  }
  return ok();
}

void Session::follow(std::shared_ptr<Command> command) {
  command_ = std::move(command);
  starting_ = true;
}

Session::Reply Session::spawn(Request& request) {
  if (command_) throw SandboxError("this connection already follows a command");
  follow(sandbox_.spawn(protocol::read_spawn(request.body), std::move(request.fds), client_));
  bound_ = command_->request().bound;
  // Held here, so that they close if the client goes before it has them.
  auto fds = std::make_shared<std::vector<Fd>>(command_->take_owner_fds());
  return [this, fds]() -> std::optional<Frame> {
    if (!command_->started()) return std::nullopt;
    starting_ = false;
    return started_frame(*command_, std::move(*fds));
  };
}

Session::Reply Session::attach(Request& request) {
  if (command_) throw SandboxError("this connection already follows a command");
  if (sandbox_.main() == nullptr) {
    throw SandboxError(cat("sandbox ", quote(sandbox_.name()),
                           " has no main command; for a shell, use `sandlock exec ",
                           sandbox_.name(), " --tty -- bash`"));
  }
  Pty& terminal = pty();
  if (request.body.contains("rows")) terminal.resize(protocol::read_window_size(request.body));
  auto fds = std::make_shared<std::vector<Fd>>();
  fds->push_back(terminal.add_viewer(/*owner=*/false));
  fds->push_back(duplicate(terminal.master()));
  follow(sandbox_.shared_main());
  return [this, fds] {
    starting_ = false;
    return started_frame(*command_, std::move(*fds));
  };
}

Session::Reply Session::signal(Request& request) {
  const int number = parse_signal(request.body.at("signal").dump());
  const std::string target = request.body.value("target", "group");
  if (target == "all") {
    sandbox_.signal_all(command_.get(), number);
  } else if (target == "foreground") {
    pty();
    command().signal_foreground(number);
  } else if (target == "group") {
    command().signal_by_request(number);
  } else {
    throw PolicyError("a signal's target is group, foreground or all");
  }
  return ok();
}

Session::Reply Session::terminate(Request& request) {
  if (!command_) throw SandboxError("this connection follows no command");
  command_->terminate(ExitReason::Killed, read_grace(request.body));
  return [this]() -> std::optional<Frame> {
    if (told_exit_ && command_->stuck()) {
      return Frame{protocol::error_body(SandboxError(describe_survivors(command_->members())))};
    }
    if (!told_exit_ || !command_->empty()) return std::nullopt;
    return ok()();
  };
}

Frame Session::next_log() {
  const OutputLog& output = sandbox_.output();
  const std::string_view data = output.since(log_offset_.value_or(0));
  if (log_offset_) log_offset_ = output.end();
  return {{{"type", "log"}, {"data", protocol::write_bytes(data)}}};
}

Session::Reply Session::logs(Request& request) {
  if (!sandbox_.detached()) {
    throw SandboxError(cat("sandbox ", quote(sandbox_.name()),
                           " keeps no log; only one made by `sandlock start` does"));
  }
  if (request.body.value("follow", false)) log_offset_ = 0;
  return [this] { return next_log(); };
}

Session::Reply Session::end(Request& request) {
  const auto grace = read_grace(request.body);
  if (request.body.value("success", false) && !sandbox_.ending()) sandbox_.mark_success();
  sandbox_.end(ExitReason::Killed, grace);
  return await_end();
}

Session::Reply Session::await_end() {
  return [this]() -> std::optional<Frame> {
    const auto& outcome = sandbox_.outcome();
    return outcome ? std::optional(ended_frame(sandbox_, *outcome)) : std::nullopt;
  };
}

Command& Session::command() {
  Command* chosen = command_ ? command_.get() : sandbox_.main();
  if (chosen == nullptr) {
    throw SandboxError(cat("sandbox ", quote(sandbox_.name()),
                           " has no main command; use `exec`, `signal --all` or `kill`"));
  }
  return *chosen;
}

Pty& Session::pty() {
  if (Pty* terminal = command().pty()) return *terminal;
  if (command().request().tty) throw SandboxError("the terminal's command has ended");
  throw SandboxError(
      cat("sandbox ", quote(sandbox_.name()), " has no terminal; start it with --tty"));
}

}  // namespace sandlock::supervisor
