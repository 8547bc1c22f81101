#include "e2b/guest/job.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <thread>

#include "base/error.hpp"
#include "base/text.hpp"
#include "e2b/http/exchange.hpp"
#include "protocol/stall_watch.hpp"

namespace sandlock::e2b {
namespace {

using namespace std::chrono_literals;

constexpr size_t kChunkBytes = 64U << 10U;
// After the command's exit, for a `tee` behind it. A server that it left running holds the pipes
// for good.
constexpr auto kLastOutputPatience = 250ms;

Ending ended_with(int code, bool exited, const std::string& status) {
  Object event;
  event.number("exitCode", code).flag("exited", exited).text("status", status);
  if (code != 0) event.text("error", status);
  return {.event = event.str(), .status = status};
}

Ending ended_by_signal(int number) {
  const char* name = sigdescr_np(number);
  return ended_with(-1, false, cat("signal: ", name != nullptr ? lower(name) : cat(number)));
}

Ending describe(const Result& result, bool killed_by_client) {
  switch (result.reason) {
    case ExitReason::Exited:
      return ended_with(result.exit_code, true, cat("exit status ", result.exit_code));
    case ExitReason::Signaled:
      return ended_by_signal(result.signal);
    case ExitReason::Timeout:
      return {.failure = Failure(Code::DeadlineExceeded,
                                 "the command's timeout passed, and all its processes were ended")};
    case ExitReason::Memory:
    case ExitReason::Processes:
    case ExitReason::CpuTime:
    case ExitReason::Disk:
      return ended_with(result.status, false, cat("signal: killed (", result.error, ')'));
    case ExitReason::SetupFailed:
      return {.failure = Failure(Code::InvalidArgument, result.error)};
    case ExitReason::Killed:
      break;
  }
  return killed_by_client ? ended_by_signal(SIGKILL) : Ending{.failure = sandbox_gone()};
}

}  // namespace

Job::Job(Process process, Label label)
    : label_(std::move(label)),
      input_(process.take(StreamId::In)),
      outputs_{process.take(StreamId::Out), process.take(StreamId::Err)},
      running_(std::make_shared<Running>(std::move(process))) {}

std::shared_ptr<Job::Running> Job::running() {
  const std::scoped_lock lock(running_mutex_);
  if (!running_) throw Failure(Code::NotFound, cat("process ", label_.pid, " has ended"));
  return running_;
}

void Job::collect(std::shared_ptr<History> history) {
  history->log(cat("process ", label_.pid, " started"));
  std::thread([this, self = shared_from_this(), live = running(), history = std::move(history)] {
    Ending ending;
    try {
      ending = follow(live->process);
    } catch (const protocol::SupervisorStopped& stopped) {
      ending.failure = Failure(Code::Internal, stopped.what());
      const std::scoped_lock lock(running_mutex_);
      live->unkillable = ending.failure;
    } catch (const SandboxError&) {
      ending.failure = sandbox_gone();
    } catch (const std::exception&) {
      ending.failure = current_failure();
    }
    history->log(cat("process ", label_.pid,
                     " ended: ", ending.status.empty() ? "it was cut off" : ending.status));
    ended_at_ = Clock::now();
    live->ended.ring();
    output_.finish(std::move(ending));
    outputs_ = {};
    const std::scoped_lock lock(input_mutex_, running_mutex_);
    input_ = {};
    running_.reset();
  }).detach();
}

// Closes the stream at its end.
size_t Job::read_once(size_t index) {
  std::array<char, kChunkBytes> buffer;
  Descriptor& stream = outputs_.at(index);
  const ssize_t size = retry([&] { return read(stream.get(), buffer.data(), buffer.size()); });
  if (size <= 0) {
    if (size == 0 || errno != EAGAIN) stream = {};
    return 0;
  }
  const char* pipe_name = index == 0 ? "stdout" : "stderr";
  output_.append({label_.terminal ? "pty" : pipe_name, std::string(buffer.data(), size)});
  return size;
}

const Result& Job::read_until_exit(Process& process) {
  const int exit_fd = process.fd();
  for (;;) {
    const bool room = output_.has_room();
    std::array<pollfd, 3> fds{{{room ? outputs_[0].get() : output_.room_fd(), POLLIN, 0},
                               {room ? outputs_[1].get() : -1, POLLIN, 0},
                               {exit_fd, POLLIN, 0}}};
    wait_for(fds, room ? kNever : Clock::now() + Output::kStallPatience);
    for (const size_t index : {0, 1}) {
      if (room && fds.at(index).revents != 0) read_once(index);
    }
    if (fds[2].revents == 0) continue;
    if (const Result* result = process.poll()) return *result;
  }
}

void Job::read_rest(Deadline deadline) {
  // What the command itself wrote is in the pipes by now, and all of it counts.
  for (const size_t index : {0, 1}) {
    int held = 0;
    ioctl(outputs_.at(index).get(), FIONREAD, &held);
    for (size_t got = 1; held > 0 && got > 0; held -= static_cast<int>(got)) got = read_once(index);
  }
  for (size_t extra = 0; (outputs_[0] || outputs_[1]) && extra < kBacklogBytes;) {
    std::array<pollfd, 2> fds{{{outputs_[0].get(), POLLIN, 0}, {outputs_[1].get(), POLLIN, 0}}};
    if (!wait_for(fds, deadline) || Clock::now() >= deadline) return;
    for (const size_t index : {0, 1}) {
      if (fds.at(index).revents != 0) extra += read_once(index);
    }
  }
}

Ending Job::follow(Process& process) {
  const Result& result = read_until_exit(process);
  const bool by_itself =
      result.reason == ExitReason::Exited || result.reason == ExitReason::Signaled;
  const bool leftovers_stay = by_itself && !killed_;
  if (leftovers_stay) {
    process.keep();
  } else if (killed_ || result.reason == ExitReason::Timeout) {
    process.kill();  // returns when the tree is empty
  }
  read_rest(Clock::now() + kLastOutputPatience);
  if (leftovers_stay && !label_.terminal) {
    for (Descriptor& stream : outputs_) process.discard(std::move(stream));
  }
  return describe(result, killed_);
}

void Job::write(std::string_view bytes, pollfd client) {
  const auto lock = await_lock(input_mutex_, client);
  const auto live = running();
  if (!input_) refuse("the process's stdin is closed, or it was started without one");
  for (size_t done = 0; done < bytes.size();) {
    const std::string_view rest = bytes.substr(done);
    const ssize_t written = ::write(input_.get(), rest.data(), rest.size());
    if (written >= 0) {
      done += written;
      continue;
    }
    std::array<pollfd, 3> fds{{{input_.get(), POLLOUT, 0}, {live->ended.fd(), POLLIN, 0}, client}};
    const bool full = errno == EAGAIN && wait_for(fds);
    if (fds[2].revents != 0) throw Hangup();
    if (!full || fds[0].revents != POLLOUT) {
      throw Failure(Code::Internal, cat("the process closed its input after ", done, " of ",
                                        bytes.size(), " bytes were written"));
    }
  }
}

void Job::close_input(pollfd client) {
  if (label_.terminal) refuse("a terminal's input cannot be closed; send Ctrl-D (0x04)");
  const auto lock = await_lock(input_mutex_, client);
  input_ = {};
}

void Job::resize(TerminalSize size) {
  if (!label_.terminal) refuse("the process has no terminal");
  running()->process.resize(size);
}

void Job::signal_group(int number) {
  running()->process.signal(number);
}

void Job::kill(pollfd client) {
  const auto live = running();
  killed_ = true;
  live->process.request_end(0ms);
  std::array<pollfd, 2> fds{{{live->ended.fd(), POLLIN, 0}, client}};
  wait_for(fds);
  if (fds[0].revents == 0) throw Hangup();
  const std::scoped_lock lock(running_mutex_);
  if (live->unkillable) throw Failure(*live->unkillable);
}

}  // namespace sandlock::e2b
