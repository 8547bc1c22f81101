// The pipes that the supervisor reads or fills for a command.
#pragma once

#include <cstdint>
#include <list>
#include <string>

#include "supervisor/loop/loop.hpp"

namespace sandlock::supervisor {

// The most recent output, at offsets that count from its first byte ever.
class OutputLog {
 public:
  static constexpr size_t kLimit = 1U << 20U;

  void append(std::string_view data);
  [[nodiscard]] std::uint64_t end() const { return dropped_ + data_.size(); }
  // What is still kept of the output from `offset` on.
  [[nodiscard]] std::string_view since(std::uint64_t offset) const;

 private:
  std::string data_;
  std::uint64_t dropped_ = 0;
};

// Reads a pipe into a function, until its end.
class Collector {
 public:
  using Sink = std::function<void(std::string_view)>;

  Collector(Loop& loop, Fd pipe, Sink sink);
  Collector(const Collector&) = delete;
  Collector& operator=(const Collector&) = delete;

  // While it is held it reads nothing, so the writer soon has to wait.
  void hold(bool held);
  // Takes what is in the pipe now, however long someone goes on writing, and gives the pipe up.
  // It is empty if every writer is gone.
  Fd finish();
  [[nodiscard]] bool open() const { return static_cast<bool>(pipe_); }

 private:
  size_t read_once();

  Watch pipe_;
  Sink sink_;
};

// Keeps pipes empty, so that a process left running neither blocks nor dies of SIGPIPE.
class Discards {
 public:
  explicit Discards(Loop& loop) : loop_(loop) {}
  void add(Fd pipe);

 private:
  Loop& loop_;
  std::list<Collector> pipes_;
};

struct Capture {
  Fd file;  // made with the first byte
  std::uint64_t size = 0;
  bool truncated = false;

  void append(std::string_view data, std::uint64_t limit);
};

// Copies a file into a pipe as fast as it is read, and then closes the pipe.
class Feeder {
 public:
  Feeder(Loop& loop, Fd file, Fd pipe, off_t start = 0);
  Feeder(const Feeder&) = delete;
  Feeder& operator=(const Feeder&) = delete;

  // Moves the file's position past what was taken from the pipe, as reading the file would have.
  void advance_file(int read_end) const;

 private:
  Fd file_;
  Watch pipe_;
  off_t start_;
  off_t offset_;
};

}  // namespace sandlock::supervisor
