#include "client/channel.hpp"

#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/overloaded.hpp"
#include "base/process.hpp"

namespace sandlock::client {
namespace {

namespace request = protocol::request;
namespace reply = protocol::reply;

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

Result read_result(const reply::Exited& exited, const std::vector<Fd>& files) {
  Result result{exited.outcome};
  size_t next = 0;
  for (const int stream : exited.captured) {
    (stream == STDOUT_FILENO ? result.out : result.err) = read_capture(files.at(next++));
  }
  for (const int stream : exited.truncated) {
    (stream == STDOUT_FILENO ? result.out_truncated : result.err_truncated) = true;
  }
  return result;
}

bool has_hung_up(int socket) {
  pollfd state{socket, POLLRDHUP, 0};
  return poll(&state, 1, 0) > 0;
}

}  // namespace

struct Channel::Pending {
  Role role = Role::Plain;
  bool done = false;
  Flag arrived;
  protocol::Message reply;
  std::exception_ptr error;
};

Channel::Channel(Fd socket)
    : connection_(lift(std::move(socket))),
      supervisor_pid_(peer_of(connection_.fd()).pid),
      stall_(supervisor_pid_) {
  settled_.fd();  // now, so that cleaning up needs no new descriptor
}

std::unique_ptr<Channel> Channel::launch() {
  auto [ours, theirs] = make_socket_pair(SOCK_STREAM);
  theirs = lift(std::move(theirs));
  auto channel = std::make_unique<Channel>(std::move(ours));
  channel->supervisor_ = std::make_unique<SupervisorChild>(theirs.get());
  // A pair's peer is whoever made it.
  channel->supervisor_pid_ = channel->supervisor_->pid();
  channel->stall_ = protocol::StallWatch(channel->supervisor_pid_);
  return channel;
}

Channel::~Channel() {
  if (ours()) hang_up();
}

// Closing would not do: a fork of the host may hold a copy.
void Channel::hang_up() {
  shutdown(connection_.fd(), SHUT_RDWR);
}

void Channel::require_ours() const {
  if (!ours()) throw SandboxError("this handle belongs to the process that we were forked from");
}

Channel::Role Channel::role_of(const protocol::Request& request) {
  return std::visit(Overloaded{[](const request::Terminate&) { return Role::Termination; },
                               [](const request::Create&) { return Role::Vital; },
                               [](const request::Spawn&) { return Role::Vital; },
                               [](const request::Wait&) { return Role::Vital; },
                               [](const request::Kill&) { return Role::Vital; },
                               [](const auto&) { return Role::Plain; }},
                    request);
}

// From when on a stopped supervisor would keep the command alive against our wish.
void Channel::note_deadline(const protocol::Request& request) {
  std::visit(Overloaded{[&](const request::Spawn& spawn) {
                          if (spawn.parked) parked_timeout_ = spawn.timeout;
                          if (spawn.timeout && !spawn.parked) stall_.expect_answer(*spawn.timeout);
                        },
                        [&](const request::Start&) {
                          if (parked_timeout_) stall_.expect_answer(*parked_timeout_);
                        },
                        [&](const request::Terminate&) { stall_.expect_answer(); },
                        [&](const request::Kill&) { protocol::wake_supervisor(supervisor_pid_); },
                        [](const auto&) {}},
             request);
}

Channel::Ticket Channel::post(const protocol::Request& request, std::span<const int> fds) {
  require_ours();
  auto ticket = std::make_shared<Pending>();
  ticket->role = role_of(request);
  const std::scoped_lock sending(send_mutex_);
  {
    const std::scoped_lock lock(mutex_);
    pending_[connection_.next_id()] = ticket;
    note_deadline(request);
    if (ticket->role == Role::Termination) {
      ++terminations_;
      settled_.set(false);
    }
  }
  try {
    connection_.send(request, fds);
  } catch (const SandboxError&) {
    // A supervisor that has left may have said why, which the next read finds.
    if (has_hung_up(connection_.fd())) return ticket;
    hang_up();
    throw;
  }
  return ticket;
}

void Channel::complete(std::uint64_t id, const std::exception_ptr& error) {
  const Ticket ticket = std::move(pending_.extract(id).mapped());
  if (ticket->role == Role::Termination) --terminations_;
  // With the end known, only a termination that left survivors is worth reporting.
  const bool matters = result_ ? ticket->role == Role::Termination && pid_ != 0 && !closed_
                               : ticket->role != Role::Plain;
  if (error && matters && !failure_) failure_ = error;
  ticket->error = error && failure_ ? failure_ : error;
  ticket->done = true;
  ticket->arrived.set(true);
}

void Channel::dispatch(protocol::Message message) {
  std::visit(Overloaded{[&](const reply::Created& created) { warnings_ = created.warnings; },
                        [&](const reply::Started& started) {
                          pid_ = started.pid;
                          inner_pid_ = started.inner_pid;
                        },
                        [&](const reply::Exited& exited) {
                          if (!result_) result_ = read_result(exited, message.fds);
                        },
                        [&](const reply::Ended& ended) {
                          if (!result_) result_ = Result{ended.outcome};
                        },
                        [](const auto&) {}},
             message.body);
  if (!message.answers || !pending_.contains(*message.answers)) return message.throw_if_error();
  std::exception_ptr refusal;
  try {
    message.throw_if_error();
  } catch (const Error&) {
    refusal = std::current_exception();
  }
  const std::uint64_t id = *message.answers;
  for (Fd& fd : message.fds) fd = lift(std::move(fd));
  pending_.at(id)->reply = std::move(message);
  complete(id, refusal);
}

// The command is to end as soon as the supervisor runs again. One that we must reap is made to.
void Channel::give_up() {
  if (const std::unique_lock sending(send_mutex_, std::try_to_lock); sending) {
    connection_.send_if_ready(request::Terminate{std::chrono::milliseconds(0)});
  }
  hang_up();
  if (supervisor_) protocol::wake_supervisor(supervisor_pid_);
}

void Channel::pump() {
  try {
    while (!closed_) {
      auto message = connection_.try_receive();
      if (!message) break;
      dispatch(std::move(*message));
    }
    if (closed_ || (result_ && terminations_ == 0)) stall_.cancel();
    stall_.check();
  } catch (const protocol::SupervisorStopped&) {
    failure_ = closed_ = std::current_exception();
    give_up();
  } catch (const std::exception&) {
    closed_ = std::current_exception();
  }
  if (closed_ && !result_ && !failure_) failure_ = closed_;
  while (closed_ && !pending_.empty()) complete(pending_.begin()->first, closed_);
  settled_.set((result_ || failure_) && terminations_ == 0);
}

std::optional<protocol::Message> Channel::answer(const Ticket& ticket,
                                                 const std::stop_token& stop) {
  // A plain request is answered at once, and one that is not leaves the command as it is.
  protocol::StallWatch patience(supervisor_pid_);
  if (ticket->role == Role::Plain) patience.expect_answer();
  while (!stop.stop_requested()) {
    Watches watches{{connection_.fd(), POLLIN, 0}, {patience.fd(), POLLIN, 0}};
    {
      const std::scoped_lock lock(mutex_);
      pump();
      if (ticket->error) std::rethrow_exception(ticket->error);
      if (ticket->done) return std::move(ticket->reply);
      watches.push_back({stall_.fd(), POLLIN, 0});
    }
    patience.check();
    watches.push_back({ticket->arrived.fd(), POLLIN, 0});
    await(std::move(watches), Deadline(), stop);
  }
  return std::nullopt;
}

bool Channel::has_answer(const Ticket& ticket) {
  const std::scoped_lock lock(mutex_);
  pump();
  return ticket->done;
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
  watches.push_back({connection_.fd(), POLLIN, 0});
  watches.push_back({settled_.fd(), POLLIN, 0});
  const std::scoped_lock lock(mutex_);
  if (stall_.fd() >= 0) watches.push_back({stall_.fd(), POLLIN, 0});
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
  result.warnings.insert(result.warnings.begin(), warnings_.begin(), warnings_.end());
  return result;
}

}  // namespace sandlock::client
