#include <csignal>

#include "base/text.hpp"
#include "client/job.hpp"
#include "client/requests.hpp"
#include "sandlock/process.hpp"

namespace sandlock {

using client::Channel;

Descriptor::~Descriptor() {
  const Fd closed(fd_);
}

Process::Process(std::unique_ptr<client::Job> job) : job_(std::move(job)) {}
Process::Process(Process&&) noexcept = default;
Process& Process::operator=(Process&&) noexcept = default;
Process::~Process() = default;

pid_t Process::pid() const {
  return job_->last().pid();
}

pid_t Process::inner_pid() const {
  return job_->last().inner_pid();
}

bool Process::running() const {
  return job_->running();
}

void Process::start() {
  job_->tell(protocol::request::Start{});
}

const Result& Process::wait(Duration timeout, const std::stop_token& stop) {
  client::check_timeout(timeout);
  return job_->wait(timeout, stop);
}

const Result& Process::terminate(Duration grace) {
  request_end(grace);
  return wait();
}

void Process::signal(int number, SignalTarget target) {
  if (number < 1 || number >= NSIG) throw PolicyError(cat(number, " is not a signal"));
  job_->tell(protocol::request::Signal{number, target});
}

void Process::pause() {
  job_->tell(protocol::request::Pause{});
}

void Process::resume() {
  job_->tell(protocol::request::Resume{});
}

std::optional<std::string> Process::read(Duration timeout, StreamId stream) {
  return job_->outlet(stream).read(client::Deadline(timeout));
}

size_t Process::write(std::string_view data, Duration timeout) {
  return job_->write(data, client::Deadline(timeout));
}

Descriptor Process::take(StreamId stream) {
  return Descriptor(job_->take(stream).release());
}

void Process::resize(TerminalSize size) {
  client::check_terminal_size(size);
  job_->tell(protocol::request::Resize{client::window_size(size)});
}

Foreground Process::foreground() {
  Channel& channel = job_->last();
  try {
    // From the first release, the answer would have to wait behind a termination's.
    if (running() && !channel.terminating()) {
      const auto held =
          channel.ask(protocol::request::Foreground{}).expect<protocol::reply::Foreground>();
      return {held.pgid.value_or(0), held.input_waiting};
    }
  } catch (const Error&) {
    if (running()) throw;
  }
  return {};
}

void Process::keep() {
  job_->keep();
}

void Process::discard(Descriptor pipe) {
  if (!pipe) return;
  const std::array fds{pipe.get()};
  job_->tell(protocol::request::Discard{}, fds);
}

int Process::fd() const {
  return job_->fd();
}

int Process::fd(StreamId stream) const {
  return stream == StreamId::In ? job_->inlet().share()->get() : job_->outlet(stream).fd();
}

const Result* Process::poll() {
  return job_->poll();
}

void Process::request_end(Duration grace, bool timed_out) {
  client::check_grace(grace);
  job_->request_end(grace, timed_out);
}

}  // namespace sandlock
