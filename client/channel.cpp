#include "client/channel.hpp"

#include <sys/socket.h>
#include <sys/stat.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "protocol/connection.hpp"
#include "protocol/messages.hpp"
#include "protocol/survey.hpp"
#include "sandlock/sandbox.hpp"

namespace sandlock::client {
namespace {

using protocol::Frame;
using protocol::Json;

// Unknown values are null.
template <class Value>
Value field(const Json& json, const char* name) {
  const auto found = json.find(name);
  return found == json.end() || found->is_null() ? Value() : found->get<Value>();
}

std::vector<std::string> byte_list(const Json& json, const char* name) {
  return json.contains(name) ? protocol::read_byte_list(json[name]) : std::vector<std::string>();
}

std::string read_capture(const Fd& file) {
  struct stat info{};
  check(fstat(file.get(), &info), "read the captured output");
  std::string content(info.st_size, '\0');
  for (off_t at = 0; at < info.st_size;) {
    const ssize_t size =
        retry([&] { return pread(file.get(), &content[at], info.st_size - at, at); });
    if (size <= 0) fail("read the captured output", size == 0 ? EIO : errno);
    at += size;
  }
  return content;
}

Result read_result(const Frame& frame) {
  Result result{protocol::get_outcome(frame)};
  size_t next = 0;
  for (const Json& stream : field<Json>(frame.body, "captured")) {
    (stream == 1 ? result.out : result.err) = read_capture(frame.fds.at(next++));
  }
  for (const Json& stream : field<Json>(frame.body, "truncated")) {
    (stream == 1 ? result.out_truncated : result.err_truncated) = true;
  }
  if (const auto left = field<Json>(frame.body, "survivors");
      !left.empty() && result.error.empty()) {
    result.error = "these processes survived SIGKILL: " + left.dump();
  }
  return result;
}

Reply read_reply(Frame frame) {
  const Json& body = frame.body;
  Reply reply{.name = field<std::string>(body, "name"),
              .warnings = byte_list(body, "warnings"),
              .foreground = {field<pid_t>(body, "pgid"), {}}};
  if (const auto waiting = field<Json>(body, "input_waiting"); waiting.is_boolean()) {
    reply.foreground.input_waiting = waiting.get<bool>();
  }
  if (body.contains("sandbox")) reply.json = protocol::display(body["sandbox"]);
  for (Fd& fd : frame.fds) reply.fds.push_back(lift(std::move(fd)));
  return reply;
}

Json with_grace(Json body, Duration grace) {
  if (grace) body["grace_ms"] = grace->count();
  return body;
}

bool has_hung_up(int socket) {
  pollfd state{socket, POLLRDHUP, 0};
  return poll(&state, 1, 0) > 0;
}

std::exception_ptr unreadable_answer() {
  return std::make_exception_ptr(SandboxError(
      "the supervisor's answer is unreadable; use one release of sandlock on both sides"));
}

}  // namespace

struct Channel::Request {
  Role role = Role::Plain;
  bool done = false;
  Flag arrived;
  Reply reply;
  std::exception_ptr error;
};

Channel::Channel(Fd socket)
    : connection_(std::make_unique<protocol::Connection>(lift(std::move(socket)))) {
  settled_.fd();  // now, so that cleaning up needs no new descriptor
}

std::unique_ptr<Channel> Channel::launch() {
  auto [ours, theirs] = make_socket_pair(SOCK_STREAM);
  theirs = lift(std::move(theirs));
  auto channel = std::make_unique<Channel>(std::move(ours));
  channel->supervisor_ = std::make_unique<SupervisorChild>(theirs.get());
  return channel;
}

Channel::~Channel() {
  if (ours()) hang_up();
}

// Closing would not do: a fork of the host may hold a copy.
void Channel::hang_up() {
  shutdown(connection_->fd(), SHUT_RDWR);
}

void Channel::require_ours() const {
  if (!ours()) throw SandboxError("this handle belongs to the process that we were forked from");
}

Channel::Ticket Channel::post(Json body, Role role, std::span<const int> fds) {
  require_ours();
  auto ticket = std::make_shared<Request>();
  ticket->role = role;
  const std::scoped_lock sending(send_mutex_);
  {
    const std::scoped_lock lock(mutex_);
    pending_.push_back(ticket);
    if (role == Role::Termination) {
      ++terminations_;
      settled_.set(false);
    }
  }
  try {
    connection_->send(std::move(body), fds);
  } catch (const SandboxError&) {
    // A supervisor that has left may have said why, which the next read finds.
    if (has_hung_up(connection_->fd())) return ticket;
    hang_up();
    throw;
  }
  return ticket;
}

Channel::Ticket Channel::create(const Policy& policy, const std::string& name) {
  Json body{{"type", "create"}, {"policy", protocol::write_policy(policy)}};
  if (!name.empty()) body["name"] = name;
  return post(std::move(body), Role::Vital);
}

Channel::Ticket Channel::spawn(const protocol::SpawnRequest& request, std::span<const int> fds) {
  return post(protocol::write_spawn(request), Role::Vital, fds);
}

void Channel::terminate(Duration grace) {
  post(with_grace({{"type", "terminate"}}, grace), Role::Termination);
}

void Channel::follow_sandbox() {
  post({{"type", "wait"}}, Role::Vital);
}

void Channel::kill_sandbox(bool success, Duration grace) {
  post(with_grace({{"type", "kill"}, {"success", success}}, grace), Role::Vital);
}

Channel::Ticket Channel::signal(int number, SignalTarget target) {
  constexpr std::array kTargets{"group", "foreground", "all"};
  const char* name = kTargets.at(static_cast<size_t>(target));
  return post({{"type", "signal"}, {"signal", number}, {"target", name}}, Role::Plain);
}

Channel::Ticket Channel::resize(TerminalSize size) {
  return post({{"type", "resize"}, {"rows", size.rows}, {"cols", size.cols}}, Role::Plain);
}

Channel::Ticket Channel::ask(const char* type, std::span<const int> fds) {
  return post({{"type", type}}, Role::Plain, fds);
}

void Channel::complete(const std::exception_ptr& error) {
  const Ticket ticket = std::move(pending_.front());
  pending_.pop_front();
  if (ticket->role == Role::Termination) --terminations_;
  // With the end known, only a termination that left survivors is worth reporting.
  const bool matters = result_ ? ticket->role == Role::Termination && pid_ != 0 && !closed_
                               : ticket->role != Role::Plain;
  if (error && matters && !failure_) failure_ = error;
  ticket->error = error && failure_ ? failure_ : error;
  ticket->done = true;
  ticket->arrived.set(true);
}

void Channel::dispatch(Frame frame) {
  const std::string type = frame.type();
  if (type == "exited" || type == "ended") {
    if (!result_) result_ = read_result(frame);
    if (type == "exited") return;
  }
  if (pending_.empty()) {
    protocol::throw_if_error(frame);
    return;
  }
  std::exception_ptr refusal;
  try {
    protocol::throw_if_error(frame);
  } catch (const Error&) {
    refusal = std::current_exception();
  }
  if (type == "started") {
    pid_ = field<pid_t>(frame.body, "pid");
    inner_pid_ = field<pid_t>(frame.body, "inner_pid");
  }
  pending_.front()->reply = read_reply(std::move(frame));
  if (type == "created") warnings_ = pending_.front()->reply.warnings;
  complete(refusal);
}

void Channel::pump() {
  try {
    while (!closed_) {
      auto frame = connection_->try_receive();
      if (!frame) break;
      dispatch(std::move(*frame));
    }
  } catch (const Json::exception&) {
    closed_ = unreadable_answer();
  } catch (const std::exception&) {
    closed_ = std::current_exception();
  }
  if (closed_ && !result_ && !failure_) failure_ = closed_;
  while (closed_ && !pending_.empty()) complete(closed_);
  settled_.set((result_ || failure_) && terminations_ == 0);
}

std::optional<Reply> Channel::answer(const Ticket& ticket, const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    {
      const std::scoped_lock lock(mutex_);
      pump();
      if (ticket->error) std::rethrow_exception(ticket->error);
      if (ticket->done) return std::move(ticket->reply);
    }
    await({{connection_->fd(), POLLIN, 0}, {ticket->arrived.fd(), POLLIN, 0}}, Deadline(), stop);
  }
  return std::nullopt;
}

bool Channel::settled() {
  require_ours();
  {
    const std::scoped_lock lock(mutex_);
    pump();
    if ((!result_ && !failure_) || terminations_ > 0) return false;
  }
  if (supervisor_) {
    hang_up();
    supervisor_->reap();
  }
  return true;
}

void Channel::watch(Watches& watches) {
  watches.push_back({connection_->fd(), POLLIN, 0});
  watches.push_back({settled_.fd(), POLLIN, 0});
}

bool Channel::ended() {
  const std::scoped_lock lock(mutex_);
  return result_ || failure_;
}

bool Channel::terminating() {
  const std::scoped_lock lock(mutex_);
  return terminations_ > 0;
}

pid_t Channel::pid() {
  const std::scoped_lock lock(mutex_);
  return pid_;
}

pid_t Channel::inner_pid() {
  const std::scoped_lock lock(mutex_);
  return inner_pid_;
}

std::exception_ptr Channel::failure() {
  const std::scoped_lock lock(mutex_);
  return failure_;
}

Result Channel::take_result() {
  const std::scoped_lock lock(mutex_);
  Result result = result_ ? std::move(*result_) : Result();
  result.warnings = std::move(warnings_);
  return result;
}

}  // namespace sandlock::client

namespace sandlock {

std::vector<SandboxInfo> list_sandboxes() try {
  using client::field;
  std::vector<SandboxInfo> list;
  for (const protocol::Json& entry : protocol::survey_sandboxes()) {
    list.push_back({.name = field<std::string>(entry, "name"),
                    .pid = field<pid_t>(entry, "pid"),
                    .supervisor_pid = field<pid_t>(entry, "supervisor_pid"),
                    .state = field<std::string>(entry, "state"),
                    .command = client::byte_list(entry, "command"),
                    .started_at = field<std::string>(entry, "started_at"),
                    .tty = field<bool>(entry, "tty"),
                    .processes = field<size_t>(entry, "processes")});
  }
  return list;
} catch (const protocol::Json::exception&) {
  std::rethrow_exception(client::unreadable_answer());
}

}  // namespace sandlock
