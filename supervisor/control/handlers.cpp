// What each request does.
#include <utility>

#include "base/text.hpp"
#include "supervisor/control/describe.hpp"
#include "supervisor/control/session.hpp"
#include "supervisor/lifecycle/status.hpp"

namespace sandlock::supervisor {

namespace request = protocol::request;
namespace reply = protocol::reply;
using protocol::Encoded;

namespace {

void require_no_command(const std::shared_ptr<Command>& followed) {
  if (followed) throw SandboxError("this connection already follows a command");
}

Encoded started_reply(const Command& command, protocol::RequestId id, std::vector<Fd> fds) {
  return protocol::encode_reply(reply::Started{command.pid(), command.inner_pid()}, id,
                                std::move(fds));
}

// A spawn, from its request until the client has been told.
struct Launching {
  std::optional<PreparedCommand> prepared;
  std::optional<reply::Error> refusal;
  std::vector<Fd> fds;  // the request's, and then those for the client, which close if it goes
};

}  // namespace

Command& Session::command() {
  Command* chosen = command_ ? command_.get() : sandbox_.main();
  if (chosen == nullptr) {
    throw SandboxError(cat("sandbox ", quote(sandbox_.name()),
                           " has no main command; use `exec`, `signal --all` or `kill`"));
  }
  return *chosen;
}

Pty& Session::pty() {
  if (Pty* terminal = command().streams().pty()) return *terminal;
  if (command().request().tty) throw SandboxError("the terminal's command has ended");
  throw SandboxError(
      cat("sandbox ", quote(sandbox_.name()), " has no terminal; start it with --tty"));
}

Session::Pending Session::handle(request::Create& /*request*/, Incoming& /*incoming*/) {
  throw SandboxError("the sandbox has been created already");
}

Session::Pending Session::handle(request::Release& /*request*/, Incoming& incoming) {
  if (std::exchange(owner_, false)) sandbox_.mark_released();
  return at_once(incoming);
}

void Session::start_command(PreparedCommand prepared, std::vector<Fd> fds) {
  command_ = sandbox_.spawn(std::move(prepared), std::move(fds), client_);
  bound_ = command_->request().bound;
}

Session::Pending Session::handle(request::Spawn& request, Incoming& incoming) {
  require_no_command(command_);
  auto prepare = [&plan = sandbox_.plan(), &vault = sandbox_.vault(), root = sandbox_.init().root(),
                  spawn = std::move(request)]() mutable -> Launching {
    try {
      vault.screen(spawn);
      return {.prepared = prepare_command(plan, root, std::move(spawn))};
    } catch (const std::exception& error) {
      return {.refusal = reply::Error::from(error)};
    }
  };
  const auto launching = std::make_shared<Launching>(Launching{.fds = std::move(incoming.fds)});
  const auto on_prepared = [launching, &sandbox = sandbox_](Launching result) {
    launching->prepared = std::move(result.prepared);
    launching->refusal = std::move(result.refusal);
    sandbox.changed();
  };
  if (incoming.large) {
    sandbox_.worker().compute(std::move(prepare), on_prepared);
  } else {
    on_prepared(prepare());
  }

  const auto poll = [this, launching, id = incoming.id]() -> std::optional<Encoded> {
    if (auto prepared = std::exchange(launching->prepared, std::nullopt)) {
      try {
        start_command(std::move(*prepared), std::move(launching->fds));
        launching->fds = command_->streams().take_owner_fds();
      } catch (const std::exception& error) {
        launching->refusal = reply::Error::from(error);
      }
    }
    if (launching->refusal) return protocol::encode_reply(*launching->refusal, id);
    if (!command_ || !command_->started()) return std::nullopt;
    told_ = Told::Started;
    return started_reply(*command_, id, std::move(launching->fds));
  };
  return {poll, incoming.id, /*is_barrier=*/true};
}

Session::Pending Session::handle(request::Start& /*request*/, Incoming& incoming) {
  command().unpark();
  return at_once(incoming);
}

Session::Pending Session::handle(request::Attach& request, Incoming& incoming) {
  require_no_command(command_);
  if (sandbox_.main() == nullptr) {
    throw SandboxError(cat("sandbox ", quote(sandbox_.name()),
                           " has no main command; for a shell, use `sandlock exec ",
                           sandbox_.name(), " --tty -- bash`"));
  }
  Pty& terminal = pty();
  if (request.size) terminal.resize(*request.size);
  const auto fds = std::make_shared<std::vector<Fd>>();
  fds->push_back(terminal.add_viewer(/*owner=*/false));
  fds->push_back(duplicate(terminal.master()));
  command_ = sandbox_.shared_main();
  const auto poll = [this, fds, id = incoming.id] {
    told_ = Told::Started;
    return started_reply(*command_, id, std::move(*fds));
  };
  return {poll, incoming.id, /*is_barrier=*/true};
}

Session::Pending Session::handle(request::Resize& request, Incoming& incoming) {
  pty().resize(request.size);
  return at_once(incoming);
}

Session::Pending Session::handle(request::Foreground& /*request*/, Incoming& incoming) {
  return later(incoming, describe_foreground(command(), pty()));
}

Session::Pending Session::handle(request::Signal& request, Incoming& incoming) {
  if (request.target == SignalTarget::All) {
    return after(incoming, [&] { sandbox_.signal_all(command_.get(), request.number); });
  }
  if (request.target == SignalTarget::Group) {
    return after(incoming, [&] { command().signal_by_request(request.number); });
  }
  Pending pending = later(incoming, [send = command().aim_at_foreground(pty(), request.number)] {
    send();
    return reply::Ok{};
  });
  pending.is_barrier = true;
  return pending;
}

Session::Pending Session::handle(request::Pause& /*request*/, Incoming& incoming) {
  return after(incoming, [&] { sandbox_.pause(command_.get()); });
}

Session::Pending Session::handle(request::Resume& /*request*/, Incoming& incoming) {
  return after(incoming, [&] { sandbox_.resume(command_.get()); });
}

Session::Pending Session::handle(request::Hold& /*request*/, Incoming& incoming) {
  if (hold_) throw SandboxError("this connection holds the sandbox already");
  hold_ = sandbox_.hold();
  return later(incoming, [path = sandbox_.workspace_path()] { return reply::Held{path}; });
}

Session::Pending Session::handle(request::LetGo& /*request*/, Incoming& incoming) {
  return after(incoming, [&] {
    if (hold_ && sandbox_.let_go(std::exchange(hold_, nullptr))) return;
    throw SandboxError(cat("sandbox ", quote(sandbox_.name()),
                           " ended or was resumed while its files were being read; try again"));
  });
}

Session::Pending Session::handle(request::Terminate& request, Incoming& incoming) {
  if (!command_) throw SandboxError("this connection follows no command");
  command_->terminate(ExitReason::Killed, request.grace);
  const auto poll = [this, id = incoming.id]() -> std::optional<Encoded> {
    if (told_ != Told::Exited) return std::nullopt;
    if (command_->empty()) return protocol::encode_reply(reply::Ok{}, id);
    if (!command_->stuck()) return std::nullopt;
    return protocol::encode_reply(
        reply::Error{.message = describe_survivors(command_->survivors())}, id);
  };
  return {poll, incoming.id};
}

Session::Pending Session::handle(request::Keep& /*request*/, Incoming& incoming) {
  command().cancel_deadline();
  bound_ = false;
  return at_once(incoming);
}

Session::Pending Session::handle(request::Discard& /*request*/, Incoming& incoming) {
  for (Fd& pipe : incoming.fds) sandbox_.discards().add(std::move(pipe));
  return at_once(incoming);
}

Session::Pending Session::handle(request::Status& /*request*/, Incoming& incoming) {
  return later(incoming, describe_status(sandbox_));
}

Session::Pending Session::handle(request::Inspect& /*request*/, Incoming& incoming) {
  return later(incoming, describe_in_full(sandbox_));
}

Session::Pending Session::handle(request::Stats& /*request*/, Incoming& incoming) {
  return later(incoming, describe_use(sandbox_));
}

Session::Pending Session::handle(request::Publish& request, Incoming& incoming) {
  return at_once(incoming, reply::Published{sandbox_.publish_port(request.ports)});
}

Session::Pending Session::handle(request::Dial& request, Incoming& incoming) {
  const auto fds = std::make_shared<std::vector<Fd>>();
  if (Fd socket = sandbox_.publisher().dial(request.port)) fds->push_back(std::move(socket));
  const auto poll = [fds, id = incoming.id] {
    return protocol::encode_reply(reply::Ok{}, id, std::move(*fds));
  };
  return {poll, incoming.id, /*is_barrier=*/true};
}

Session::Pending Session::handle(request::Logs& request, Incoming& incoming) {
  if (!sandbox_.detached()) {
    throw SandboxError(cat("sandbox ", quote(sandbox_.name()),
                           " keeps no log; only one made by `sandlock start` does"));
  }
  if (request.follow) follower_.emplace(sandbox_);
  Pending pending = later(incoming, [log = std::string(sandbox_.output().since(0))]() mutable {
    return reply::Log{std::move(log)};
  });
  pending.is_barrier = true;  // each one holds a copy of the log
  return pending;
}

Session::Pending Session::handle(request::Subscribe& /*request*/, Incoming& incoming) {
  told_state_ = "";  // so that the first event gives the present state
  return at_once(incoming);
}

Session::Pending Session::handle(request::Wait& /*request*/, Incoming& incoming) {
  const auto poll = [this, id = incoming.id]() -> std::optional<Encoded> {
    if (!sandbox_.outcome()) return std::nullopt;
    return protocol::encode_reply(describe_ended(sandbox_), id);
  };
  return {poll, incoming.id};
}

Session::Pending Session::handle(request::Kill& request, Incoming& incoming) {
  if (request.success && !sandbox_.ending()) sandbox_.mark_success();
  if (request.orderly && !sandbox_.ending()) sandbox_.mark_stopped();
  sandbox_.end(ExitReason::Killed, request.grace);
  request::Wait wait;
  return handle(wait, incoming);
}

Session::Pending Session::handle(request::Allow& request, Incoming& incoming) {
  return at_once(incoming, reply::Adjusted{sandbox_.adjuster().allow(request.rules, actor())});
}

Session::Pending Session::handle(request::Revoke& request, Incoming& incoming) {
  return at_once(incoming, reply::Adjusted{sandbox_.adjuster().revoke(request.rules, actor())});
}

Session::Pending Session::handle(request::SetNetwork& request, Incoming& incoming) {
  sandbox_.adjuster().set_network(request.rules, actor());
  return at_once(incoming);
}

Session::Pending Session::handle(request::Approve& /*request*/, Incoming& incoming) {
  if (!sandbox_.policy().ask) {
    throw SandboxError(
        cat("sandbox ", quote(sandbox_.name()), " asks nothing; start it with --ask"));
  }
  if (!approver_) approver_.emplace(sandbox_, incoming.fds, actor());
  return at_once(incoming);
}

Session::Pending Session::handle(request::Answer& request, Incoming& incoming) {
  if (!approver_) throw SandboxError("send `approve` first");
  approver_->answer(request);
  return at_once(incoming);
}

Session::Pending Session::handle(request::Events& request, Incoming& incoming) {
  std::uint64_t next = 0;
  std::string lines = sandbox_.watch_oversight().events.read(next);
  if (request.follow) next_event_ = next;
  Pending pending = later(
      incoming, [lines = std::move(lines)]() mutable { return reply::Events{std::move(lines)}; });
  pending.is_barrier = true;  // each one holds a copy of them
  return pending;
}

}  // namespace sandlock::supervisor
