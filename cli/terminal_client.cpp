#include "cli/terminal_client.hpp"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "base/error.hpp"
#include "base/signals.hpp"
#include "base/text.hpp"
#include "cli/local_terminal.hpp"
#include "cli/output.hpp"
#include "protocol/stall_watch.hpp"

namespace sandlock::cli {
namespace {

constexpr int kSequenceWaitMs = 10;
// A pipe is held back early. A keyboard is read on, so that the detach key is always seen.
constexpr size_t kPipeBacklog = 65536;
constexpr size_t kKeyboardBacklog = 64U << 20U;

class Relay {
 public:
  Relay(protocol::Connection& connection, protocol::StallWatch stall, DetachKey key, bool owner)
      : connection_(connection), stall_(std::move(stall)), key_(std::move(key)), owner_(owner) {}

  std::optional<Outcome> run() {
    try {
      while (!detached_ && fatal_signal_ == 0 && (!outcome_ || output_ || !unshown_.empty()))
        step();
    } catch (const Error&) {
      finish();
      throw;
    }
    finish();
    if (fatal_signal_ != 0 && !owner_) die_of(fatal_signal_);
    // An owner returns, so that it can wait for its sandbox to end.
    if (fatal_signal_ != 0) {
      return Outcome{
          .reason = ExitReason::Killed, .signal = fatal_signal_, .status = 128 + fatal_signal_};
    }
    return outcome_;
  }

 private:
  // Our stdout is shared, so it cannot be made non-blocking. A terminal or pipe can be opened
  // again.
  static Fd open_screen() {
    struct stat info{};
    const bool slow =
        isatty(STDOUT_FILENO) != 0 || (fstat(STDOUT_FILENO, &info) == 0 && S_ISFIFO(info.st_mode));
    Fd own = slow ? open_path(fd_link(STDOUT_FILENO), O_WRONLY | O_NOCTTY | O_NONBLOCK) : Fd();
    return own ? std::move(own) : duplicate(STDOUT_FILENO);
  }

  void step() {
    const bool room = pending_.size() < (local_.is_terminal() ? kKeyboardBacklog : kPipeBacklog);
    std::array<pollfd, 7> fds{{{signals_.get(), POLLIN, 0},
                               {reading_ && room && !outcome_ ? STDIN_FILENO : -1, POLLIN, 0},
                               {pending_.empty() || outcome_ ? -1 : master_.get(), POLLOUT, 0},
                               {unshown_.empty() ? output_.get() : -1, POLLIN, 0},
                               {unshown_.empty() ? -1 : screen_.get(), POLLOUT, 0},
                               {outcome_ ? -1 : connection_.fd(), POLLIN, 0},
                               {outcome_ ? -1 : stall_.fd(), POLLIN, 0}}};
    if (poll(fds.data(), fds.size(), key_.holding() ? kSequenceWaitMs : -1) < 0) return;
    if (fds[0].revents != 0) take_signals();
    if (fds[1].revents != 0) {
      read_input();
    } else if (key_.holding() && std::chrono::steady_clock::now() >= flush_at_) {
      key_.flush(pending_);
    }
    deliver();
    if (fds[3].revents != 0) read_output();
    show();
    if (fds[5].revents != 0) take_frames();
    if (fds[6].revents != 0 && !outcome_) stall_.check();
  }

  void take_signals() {
    while (const auto info = next_signal(signals_.get())) {
      const auto signal = static_cast<int>(info->ssi_signo);
      if (ignored_.covers(*info)) continue;
      if (signal == SIGTSTP) {
        local_.leave();
        take_default_action(SIGTSTP);
        local_.enter();
      }
      if (signal == SIGWINCH || signal == SIGTSTP) {
        if (const auto size = local_window_size()) {
          connection_.send_if_ready(protocol::request::Resize{*size});
        }
      } else if (owner_ && started_ && !outcome_ && signal != SIGPIPE) {
        connection_.send_if_ready(protocol::request::Signal{signal});
        // As the kernel does on a hang-up, or a stopped command would outlive its terminal.
        if (signal == SIGHUP) connection_.send_if_ready(protocol::request::Signal{SIGCONT});
      } else {
        fatal_signal_ = signal;
      }
    }
  }

  void read_input() {
    std::array<char, 16384> buffer;
    const ssize_t size = read(STDIN_FILENO, buffer.data(), buffer.size());
    if (size > 0) {
      detached_ = key_.scan({buffer.data(), static_cast<size_t>(size)}, pending_);
      flush_at_ = std::chrono::steady_clock::now() + std::chrono::milliseconds(kSequenceWaitMs);
      mid_line_ = buffer.at(size - 1) != '\n';
    } else if (size == 0 || (errno != EAGAIN && errno != EINTR)) {
      reading_ = false;
      key_.flush(pending_);
      if (local_.is_terminal() && !owner_) fatal_signal_ = SIGHUP;
      // Ctrl-D is how a terminal says that the input has ended.
      if (!local_.is_terminal() && owner_) marks_ = mid_line_ ? 2 : 1;
      pending_.append(marks_, '\x04');
    }
  }

  void deliver() {
    if (pending_.empty() || !master_ || outcome_) return;
    const ssize_t written = write(master_.get(), pending_.data(), pending_.size());
    if (written > 0) pending_.erase(0, written);
    if (written < 0 && errno != EAGAIN) master_.reset();
  }

  void read_output() {
    std::array<char, 65536> buffer;
    const ssize_t size = read(output_.get(), buffer.data(), buffer.size());
    if (size > 0) {
      unshown_.assign(buffer.data(), size);
    } else if (size == 0 || errno != EINTR) {
      output_.reset();
    }
  }

  void show() {
    if (unshown_.empty()) return;
    const ssize_t written = write(screen_.get(), unshown_.data(), unshown_.size());
    if (written > 0) {
      local_.shown(std::string_view(unshown_).substr(0, written));
      unshown_.erase(0, written);
    } else if (errno != EAGAIN && errno != EINTR) {
      fatal_signal_ = errno == EPIPE ? SIGPIPE : SIGHUP;
    }
  }

  void take_frames() {
    while (auto message = outcome_ ? std::nullopt : connection_.try_receive()) {
      if (!started_) message->throw_if_error();
      if (const auto* exited = message->get<protocol::reply::Exited>()) outcome_ = exited->outcome;
      if (message->get<protocol::reply::Started>() == nullptr) continue;
      started_ = true;
      output_ = std::move(message->fds.at(0));
      master_ = std::move(message->fds.at(1));
    }
  }

  void finish() {
    key_.flush(pending_);
    deliver();
    local_.leave();
    if (detached_ && isatty(STDOUT_FILENO) != 0) write_all(screen_.get(), "\n");
    if (pending_.size() > marks_) {
      complain(cat(pending_.size() - marks_, " bytes of input were not delivered"));
    }
  }

  protocol::Connection& connection_;
  protocol::StallWatch stall_;
  DetachKey key_;
  bool owner_;
  IgnoredSignals ignored_;
  Fd signals_ = make_signalfd(
      {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGPIPE, SIGWINCH, SIGTSTP});
  Fd screen_ = open_screen();
  LocalTerminal local_;
  Fd output_;
  Fd master_;
  std::string pending_;  // typed, and not yet on the PTY
  std::string unshown_;
  size_t marks_ = 0;  // the Ctrl-D bytes that we added
  std::chrono::steady_clock::time_point flush_at_;
  bool started_ = false;
  bool reading_ = true;
  bool mid_line_ = false;
  bool detached_ = false;
  int fatal_signal_ = 0;
  std::optional<Outcome> outcome_;
};

}  // namespace

Outcome run_in_terminal(protocol::Connection& connection, pid_t supervisor,
                        const protocol::SpawnRequest& request) {
  protocol::StallWatch stall(supervisor);
  if (request.timeout) stall.expect_answer(*request.timeout);
  Relay relay(connection, std::move(stall), DetachKey("none"), /*owner=*/true);
  connection.send(request);
  return relay.run().value_or(Outcome{});
}

std::optional<Outcome> attach_to_terminal(protocol::Connection& connection, DetachKey key) {
  Relay relay(connection, protocol::StallWatch(0), std::move(key), /*owner=*/false);
  connection.send(protocol::request::Attach{local_window_size()});
  return relay.run();
}

}  // namespace sandlock::cli
