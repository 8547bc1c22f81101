// Our ends of a command's pipes or terminal. Both classes are safe to share among threads.
#pragma once

#include <deque>
#include <memory>
#include <string>

#include "client/waiting.hpp"

namespace sandlock::client {

// Neither waits nor raises SIGPIPE. Returns how much was written.
size_t write_some(int fd, std::string_view data);

class Inlet {
 public:
  void open(Fd fd);
  Fd take();
  // A write that is under way finishes first.
  void close();
  std::shared_ptr<Fd> share();

 private:
  std::mutex mutex_;
  std::shared_ptr<Fd> fd_;
};

class Outlet {
 public:
  void open(Fd fd, std::uint64_t limit);
  Fd take();
  // Empty at the end; nothing if the deadline passes first.
  std::optional<std::string> read(const Deadline& deadline);
  // Sets aside what has arrived, so that the command is not held up by a caller that only waits.
  void drain();
  // Ready when `drain` has work.
  void watch(Watches& watches);
  // Readable when `read` would not wait.
  int fd();
  bool truncated();

 private:
  std::optional<std::string> receive();
  Watches reader_watches();

  std::mutex mutex_;
  Fd fd_;
  bool at_end_ = false;
  std::deque<std::string> saved_;
  std::uint64_t room_ = 0;
  bool truncated_ = false;
  Flag has_saved_;
  Poller poller_;
};

}  // namespace sandlock::client
