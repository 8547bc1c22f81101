#include "client/streams.hpp"

#include <unistd.h>

#include <array>
#include <csignal>

#include "base/error.hpp"

namespace sandlock::client {
namespace {

constexpr size_t kChunkBytes = 65536;

[[noreturn]] void throw_no_stream() {
  throw PolicyError("that stream is not piped, or was closed or handed over");
}

}  // namespace

// Pipes have no MSG_NOSIGNAL, so the signal is blocked in this thread and taken back.
size_t write_some(int fd, std::string_view data) {
  sigset_t pipe_signal;
  sigemptyset(&pipe_signal);
  sigaddset(&pipe_signal, SIGPIPE);
  sigset_t mask;
  pthread_sigmask(SIG_BLOCK, &pipe_signal, &mask);
  sigset_t pending;
  sigpending(&pending);

  const ssize_t written = retry([&] { return write(fd, data.data(), data.size()); });
  const int error = errno;
  if (written != std::ssize(data) && sigismember(&pending, SIGPIPE) == 0) {
    const timespec now{};
    retry([&] { return sigtimedwait(&pipe_signal, nullptr, &now); });
  }
  pthread_sigmask(SIG_SETMASK, &mask, nullptr);
  if (written < 0 && error != EAGAIN) fail("write to the command", error);
  return written < 0 ? 0 : written;
}

void Inlet::open(Fd fd) {
  set_nonblocking(fd.get());
  const std::scoped_lock lock(mutex_);
  fd_ = std::make_shared<Fd>(std::move(fd));
}

Fd Inlet::take() {
  const std::scoped_lock lock(mutex_);
  if (!fd_) return {};
  Fd taken = duplicate(fd_->get());
  fd_.reset();
  return taken;
}

void Inlet::close() {
  const std::scoped_lock lock(mutex_);
  fd_.reset();
}

std::shared_ptr<Fd> Inlet::share() {
  const std::scoped_lock lock(mutex_);
  if (!fd_) throw_no_stream();
  return fd_;
}

void Outlet::open(Fd fd, std::uint64_t limit) {
  set_nonblocking(fd.get());
  const std::scoped_lock lock(mutex_);
  fd_ = std::move(fd);
  room_ = limit;
}

Fd Outlet::take() {
  const std::scoped_lock lock(mutex_);
  if (poller_.in_use()) poller_.assign({});
  return std::move(fd_);
}

std::optional<std::string> Outlet::receive() {
  std::array<char, kChunkBytes> chunk;
  const ssize_t size = retry([&] { return ::read(fd_.get(), chunk.data(), chunk.size()); });
  if (size < 0 && errno == EAGAIN) return std::nullopt;
  at_end_ = size <= 0;
  return std::string(chunk.data(), at_end_ ? 0 : size);
}

Watches Outlet::reader_watches() {
  if (!fd_) throw_no_stream();
  return {{fd_.get(), POLLIN, 0}, {has_saved_.fd(), POLLIN, 0}};
}

std::optional<std::string> Outlet::read(const Deadline& deadline) {
  for (;;) {
    std::unique_lock lock(mutex_);
    if (!saved_.empty()) {
      std::string chunk = std::move(saved_.front());
      saved_.pop_front();
      room_ += chunk.size();
      has_saved_.set(!saved_.empty());
      return chunk;
    }
    if (!fd_) throw_no_stream();
    if (auto chunk = receive(); chunk || deadline.passed()) return chunk;
    Watches watches = reader_watches();
    lock.unlock();
    await(std::move(watches), deadline);
  }
}

void Outlet::drain() {
  const std::scoped_lock lock(mutex_);
  if (!fd_ || at_end_) return;
  std::string chunk = receive().value_or("");
  if (chunk.size() > room_) {
    chunk.resize(room_);
    truncated_ = true;
  }
  if (chunk.empty()) return;
  room_ -= chunk.size();
  if (!saved_.empty() && saved_.back().size() + chunk.size() <= kChunkBytes) {
    saved_.back() += chunk;
  } else {
    saved_.push_back(std::move(chunk));
  }
  has_saved_.set(true);
}

void Outlet::watch(Watches& watches) {
  const std::scoped_lock lock(mutex_);
  if (fd_ && !at_end_) watches.push_back({fd_.get(), POLLIN, 0});
}

int Outlet::fd() {
  const std::scoped_lock lock(mutex_);
  return poller_.assign(reader_watches());
}

bool Outlet::truncated() {
  const std::scoped_lock lock(mutex_);
  return truncated_;
}

}  // namespace sandlock::client
