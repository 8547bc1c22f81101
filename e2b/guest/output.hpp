// A command's output on its way to the clients that follow it.
#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "e2b/wire/failure.hpp"
#include "e2b/wire/waiting.hpp"

namespace sandlock::e2b {

inline constexpr size_t kBacklogBytes = 1U << 20U;

struct Chunk {
  const char* stream;  // "stdout", "stderr" or "pty"
  std::string bytes;
};

struct Ending {
  std::string event;   // the EndEvent, unless it failed
  std::string status;  // the same, in words
  std::optional<Failure> failure;
};

// Holds what has not been sent. With a reader, nothing is lost and the writer waits for room;
// with none, the newest kBacklogBytes are kept for the next one.
class Output {
 public:
  // Begins with the first chunk that no reader has been sent.
  class Reader {
   public:
    explicit Reader(Output& output);
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;
    ~Reader();

    // Readable when `peek` or `ending` has something.
    [[nodiscard]] int fd() const { return bell_.fd(); }
    // Null if it has caught up. Throws a Failure if it was left behind.
    std::shared_ptr<const Chunk> peek();
    // The chunk from `peek` has been sent.
    void advance();
    // Nothing until the last chunk has been sent.
    std::optional<Ending> ending();

   private:
    friend Output;

    Output& output_;
    Bell bell_;
    std::uint64_t next_ = 0;
    Deadline moved_ = Clock::now();
  };

  // Whether the writer should go on. If not, it asks again when `room_fd` is readable or
  // kStallPatience has passed.
  bool has_room();
  [[nodiscard]] int room_fd() const { return room_->fd(); }
  void append(Chunk chunk);
  void finish(Ending ending);

  // How long a reader that does not move may hold up one that has caught up.
  static constexpr std::chrono::seconds kStallPatience{1};

 private:
  [[nodiscard]] std::uint64_t end() const { return first_ + chunks_.size(); }
  void trim();
  // Drops the hindmost readers, if they have not moved.
  void leave_behind(Deadline still_since);

  std::mutex mutex_;
  std::deque<std::shared_ptr<const Chunk>> chunks_;
  std::uint64_t first_ = 0;  // the number of the oldest chunk held
  std::uint64_t sent_ = 0;
  size_t bytes_ = 0;
  std::list<Reader*> readers_;  // without those that were left behind
  std::optional<Ending> ending_;
  std::unique_ptr<Bell> room_ = std::make_unique<Bell>();  // null once it has finished
};

}  // namespace sandlock::e2b
