#include "supervisor/loop/streams.hpp"

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>

namespace sandlock::supervisor {
namespace {

constexpr size_t kChunk = 65536;

}  // namespace

void OutputLog::append(std::string_view data) {
  data_ += data;
  if (data_.size() < 2 * kLimit) return;
  dropped_ += data_.size() - kLimit;
  data_.erase(0, data_.size() - kLimit);
}

std::string_view OutputLog::since(std::uint64_t offset) const {
  const auto wanted = std::min<std::uint64_t>({end() - offset, kLimit, data_.size()});
  return std::string_view(data_).substr(data_.size() - wanted);
}

Collector::Collector(Loop& loop, Fd pipe, Sink sink)
    : pipe_(loop, std::move(pipe)), sink_(std::move(sink)) {
  hold(false);
}

void Collector::hold(bool held) {
  if (pipe_) pipe_.on_readable(held ? Callback() : [this] { read_once(); });
}

size_t Collector::read_once() {
  std::array<char, kChunk> buffer;
  const ssize_t size = read(pipe_.fd(), buffer.data(), buffer.size());
  if (size > 0) {
    sink_({buffer.data(), static_cast<size_t>(size)});
    return size;
  }
  if (size == 0 || errno != EAGAIN) pipe_.release();
  return 0;
}

Fd Collector::finish() {
  int waiting = 0;
  if (pipe_) ioctl(pipe_.fd(), FIONREAD, &waiting);
  // One read past the count tells whether a writer is left.
  for (ssize_t left = waiting; pipe_ && left >= 0;) {
    const size_t size = read_once();
    if (size == 0) break;
    left -= static_cast<ssize_t>(size);
  }
  return pipe_.release();
}

void Discards::add(Fd pipe) {
  pipes_.remove_if([](const Collector& old) { return !old.open(); });
  if (pipe) pipes_.emplace_back(loop_, std::move(pipe), [](std::string_view) {});
}

void Capture::append(std::string_view data, std::uint64_t limit) {
  const std::string_view kept = truncated ? "" : data.substr(0, limit - size);
  if (!file && !kept.empty()) file = Fd(memfd_create("output", MFD_CLOEXEC));
  const bool written = write_all(file.get(), kept);
  size += kept.size();
  truncated = !written || kept.size() < data.size();
}

Feeder::Feeder(Loop& loop, Fd file, Fd pipe, off_t start)
    : file_(std::move(file)), pipe_(loop, std::move(pipe)), start_(start), offset_(start) {
  pipe_.on_writable([this] {
    const ssize_t moved =
        splice(file_.get(), &offset_, pipe_.fd(), nullptr, kChunk, SPLICE_F_NONBLOCK);
    if (moved == 0 || (moved < 0 && errno != EAGAIN)) pipe_.release();
  });
}

void Feeder::advance_file(int read_end) const {
  int unread = 0;
  if (ioctl(read_end, FIONREAD, &unread) != 0) return;
  lseek(file_.get(), std::max(start_, offset_ - unread), SEEK_SET);
}

}  // namespace sandlock::supervisor
