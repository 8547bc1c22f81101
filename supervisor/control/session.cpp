// The order of a client's replies and events. The requests themselves are in handlers.cpp.
#include "supervisor/control/session.hpp"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/path.hpp"
#include "base/text.hpp"
#include "supervisor/control/describe.hpp"

namespace sandlock::supervisor {
namespace {

constexpr size_t kMostPendingReplies = 64;

protocol::Encoded exited_event(const Command& command, const Outcome& outcome) {
  protocol::reply::Exited exited{outcome};
  std::vector<Fd> files;
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    const Capture& capture = command.streams().capture(stream);
    if (capture.truncated) exited.truncated.push_back(stream);
    if (!capture.file) continue;
    exited.captured.push_back(stream);
    files.push_back(duplicate(capture.file.get()));
    lseek(capture.file.get(), 0, SEEK_SET);
  }
  return protocol::encode_event(exited, std::move(files));
}

// Whether it would wake a process, or start one.
bool disturbs_a_hold(const Incoming& incoming) {
  namespace request = protocol::request;
  const auto* asked = std::get_if<protocol::Request>(&incoming.body);
  return asked != nullptr && (std::holds_alternative<request::Spawn>(*asked) ||
                              std::holds_alternative<request::Signal>(*asked) ||
                              std::holds_alternative<request::Pause>(*asked) ||
                              std::holds_alternative<request::Hold>(*asked));
}

}  // namespace

Session::Session(Sandbox& sandbox, Fd socket, protocol::FrameReader reader, pid_t client,
                 bool owner, Callback on_activity)
    : sandbox_(sandbox),
      peer_(sandbox.loop(), sandbox.worker(), std::move(socket), std::move(reader),
            std::move(on_activity)),
      client_(client),
      owner_(owner) {}

Session::~Session() {
  if (hold_) sandbox_.let_go(hold_);
}

void Session::update() {
  for (;;) {
    while (send_reply()) continue;
    const bool at_barrier = !peer_.closed() && std::ranges::any_of(pending_, &Pending::is_barrier);
    const bool waiting = at_barrier || pending_.size() >= kMostPendingReplies ||
                         (postponed_ && sandbox_.is_held() && !peer_.closed());
    if (waiting) peer_.limit_backlog();
    if (waiting) break;
    std::optional<Incoming> incoming = std::exchange(postponed_, std::nullopt);
    if (!incoming || peer_.closed()) incoming = peer_.receive();
    if (!incoming) break;
    if (sandbox_.is_held() && !hold_ && disturbs_a_hold(*incoming)) {
      postponed_ = std::move(incoming);
      continue;
    }
    pending_.push_back(dispatch(*incoming));
  }
  send_log();
  send_audit();
  if (!peer_.finished()) return;
  if (hold_) sandbox_.let_go(std::exchange(hold_, nullptr));
  approver_.reset();
  if (std::exchange(owner_, false)) sandbox_.end(ExitReason::Killed);
  if (std::exchange(bound_, false) && !command_->outcome()) command_->terminate(ExitReason::Killed);
  if (drained() && !follows() && !postponed_) peer_.hang_up();
}

Session::Pending Session::dispatch(Incoming& incoming) {
  auto* request = std::get_if<protocol::Request>(&incoming.body);
  if (request == nullptr) return at_once(incoming, std::get<protocol::reply::Error>(incoming.body));
  try {
    return std::visit([&](auto& typed) { return handle(typed, incoming); }, *request);
  } catch (const std::exception& error) {
    return at_once(incoming, protocol::reply::Error::from(error));
  }
}

Session::Pending Session::at_once(const Incoming& incoming, const protocol::Reply& reply) {
  return {[reply, id = incoming.id] { return protocol::encode_reply(reply, id); }, incoming.id};
}

Session::Pending Session::later(const Incoming& incoming, std::function<protocol::Reply()> work) {
  const auto reply = std::make_shared<std::optional<protocol::Encoded>>();
  sandbox_.worker().compute(
      [work = std::move(work), id = incoming.id] {
        try {
          return protocol::encode_reply(work(), id);
        } catch (const std::exception& error) {
          return protocol::encode_reply(protocol::reply::Error::from(error), id);
        }
      },
      [reply, &sandbox = sandbox_](protocol::Encoded encoded) {
        *reply = std::move(encoded);
        sandbox.changed();
      });
  return {[reply] { return std::exchange(*reply, std::nullopt); }, incoming.id};
}

Session::Pending Session::after(const Incoming& incoming, const Callback& action) {
  const std::uint64_t before = sandbox_.worker().submitted();
  action();
  if (sandbox_.worker().submitted() == before) return at_once(incoming);
  Pending pending = later(incoming, [] { return protocol::reply::Ok{}; });
  pending.is_barrier = true;
  return pending;
}

// True if one was sent.
bool Session::send_reply() {
  try {
    send_events();
    for (auto at = pending_.begin(); at != pending_.end(); ++at) {
      // With no id, a client can tell its replies apart only by their order.
      if (!at->id && at != pending_.begin()) continue;
      if (std::optional<protocol::Encoded> reply = at->poll()) {
        pending_.erase(at);
        peer_.send(std::move(*reply));
        return true;
      }
    }
  } catch (const Error& error) {
    peer_.fail(protocol::reply::Error::from(error));
    pending_.clear();
    approver_.reset();
  }
  return false;
}

void Session::send_events() {
  if (told_ == Told::Started && command_->outcome()) {
    told_ = Told::Exited;
    peer_.send(exited_event(*command_, *command_->outcome()));
  }
  // Only when the last ones have gone, so that a slow reader costs no memory.
  if (approver_ && peer_.drained()) {
    for (const protocol::Reply& news : approver_->news()) peer_.send(protocol::encode_event(news));
  }
  if (told_state_ && *told_state_ != state_name(sandbox_)) {
    told_state_ = state_name(sandbox_);
    peer_.send(protocol::encode_event(protocol::reply::State{*told_state_}));
  }
}

void Session::send_audit() {
  constexpr size_t kPiece = 64U << 10U;
  const bool has_ended = sandbox_.outcome().has_value();
  if (!next_event_ || !pending_.empty() || (!has_ended && !drained())) return;
  std::string lines = sandbox_.events().read(*next_event_, has_ended ? SIZE_MAX : kPiece);
  if (!lines.empty()) {
    peer_.send(protocol::encode_event(protocol::reply::Events{std::move(lines)}));
    sandbox_.changed();  // the next piece, once the loop has seen to everything else
  }
  if (!has_ended) return;
  next_event_.reset();
  peer_.send(protocol::encode_event(describe_ended(sandbox_)));
}

broker::Actor Session::actor() const {
  return {client_, read_link(cat("/proc/", client_, "/exe")).value_or("?")};
}

void Session::send_log() {
  if (!follower_) return;
  if (pending_.empty() && sandbox_.outcome()) {
    while (follower_->lag() > 0) peer_.send(protocol::encode_event(follower_->next()));
    follower_.reset();
    peer_.send(protocol::encode_event(describe_ended(sandbox_)));
    return;
  }
  // Only when the last piece has gone, so that a slow follower costs no memory.
  if (drained() && follower_->lag() > 0) {
    peer_.send(protocol::encode_event(follower_->next()));
    sandbox_.changed();  // the next piece, once the loop has seen to everything else
  }
  follower_->regulate();
}

}  // namespace sandlock::supervisor
