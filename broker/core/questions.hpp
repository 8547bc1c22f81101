// --ask: the refusals that wait for somebody's answer.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "broker/core/event_log.hpp"
#include "rules/access.hpp"
#include "sandlock/access.hpp"

namespace sandlock::broker {

struct Question {
  using Key = std::pair<std::string, std::string>;  // the operation and the target

  Key key;
  Actor actor;
  rules::Remedy remedy;
  std::uint64_t id = 0;
};

// Safe from any thread.
class Questions {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr size_t kMostOpen = 16;
  static constexpr size_t kMostRefused = 1000;

  struct Open;
  // A question stays open for as long as somebody holds one.
  using Ticket = std::shared_ptr<Open>;

  Questions(const Bell& bell, EventLog& events) : bell_(bell), events_(events) {}

  // Before the first call.
  void set_patience(std::chrono::milliseconds patience) { patience_ = patience; }

  // For those who wait. Null if the answer is no without asking.
  Ticket ask(Question question);
  // Nothing if `slice` passes first.
  std::optional<Answer> await(const Ticket& ticket, std::chrono::milliseconds slice);

  // For those who answer. When the last one leaves, every open question is refused.
  void add_listener();
  void remove_listener();
  [[nodiscard]] bool is_heard() const;
  // Oldest first.
  [[nodiscard]] std::vector<Question> open();
  // Null if it is no longer open.
  [[nodiscard]] Ticket hold(std::uint64_t id);
  // Does nothing if it is no longer open.
  void answer(std::uint64_t id, Answer answer, const Actor& by);

 private:
  [[nodiscard]] std::vector<Ticket> tickets();
  void settle(Open& open, Answer answer, std::string_view reason, const Actor& by);

  const Bell& bell_;
  EventLog& events_;
  std::chrono::milliseconds patience_{};
  mutable std::mutex mutex_;
  std::condition_variable answered_;
  size_t listeners_ = 0;
  std::uint64_t last_id_ = 0;
  std::vector<std::weak_ptr<Open>> open_;
  std::map<Question::Key, Clock::time_point> refused_;  // until when
};

}  // namespace sandlock::broker
