#include "broker/core/questions.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "policy/options.hpp"

namespace sandlock::broker {
namespace {

// So that a program that tries again at once does not wait a second time.
constexpr auto kAfterSilence = std::chrono::seconds(10);

bool can_be_applied(const rules::Remedy& remedy) {
  return std::ranges::count(words(kAdjustableOptions), remedy.option) > 0 ||
         remedy.option == "net_local";
}

}  // namespace

struct Questions::Open {
  Question question;
  Clock::time_point deadline;
  const Bell& bell;
  std::optional<Answer> answer;

  Open(Question asked, Clock::time_point until, const Bell& to_ring)
      : question(std::move(asked)), deadline(until), bell(to_ring) {}
  Open(const Open&) = delete;
  Open& operator=(const Open&) = delete;
  ~Open() { bell.ring(); }
};

std::vector<Questions::Ticket> Questions::tickets() {
  std::vector<Ticket> held;
  std::erase_if(open_, [&](const auto& weak) {
    const Ticket ticket = weak.lock();
    if (ticket && !ticket->answer) held.push_back(ticket);
    return !ticket || ticket->answer;
  });
  return held;
}

Questions::Ticket Questions::ask(Question question) {
  const std::lock_guard lock(mutex_);
  if (listeners_ == 0 || !can_be_applied(question.remedy)) return nullptr;
  const std::vector<Ticket> held = tickets();
  for (const Ticket& ticket : held) {
    // A call that needs two rules asks for the second while the first is still being answered.
    if (ticket->question.key == question.key && ticket->question.remedy == question.remedy) {
      return ticket;
    }
  }
  const auto now = Clock::now();
  std::erase_if(refused_, [&](const auto& entry) { return entry.second <= now; });
  if (held.size() >= kMostOpen || refused_.size() >= kMostRefused ||
      refused_.contains(question.key)) {
    return nullptr;
  }
  question.id = ++last_id_;
  auto ticket = std::make_shared<Open>(std::move(question), now + patience_, bell_);
  open_.push_back(ticket);
  bell_.ring();
  return ticket;
}

void Questions::settle(Open& open, Answer answer, std::string_view reason, const Actor& by) {
  constexpr std::array kWords{"no", "once", "sandbox"};
  open.answer = answer;
  const auto& [operation, target] = open.question.key;
  events_.add("answer", open.question.actor,
              {{"operation", operation},
               {"target", protocol::write_bytes(target)},
               {"answer", kWords.at(static_cast<size_t>(answer))},
               {"reason", reason},
               {"by", by.pid}});
  answered_.notify_all();
  bell_.ring();
}

std::optional<Answer> Questions::await(const Ticket& ticket, std::chrono::milliseconds slice) {
  std::unique_lock lock(mutex_);
  answered_.wait_for(lock, slice, [&] { return ticket->answer.has_value(); });
  if (!ticket->answer && Clock::now() >= ticket->deadline) {
    refused_[ticket->question.key] = Clock::now() + kAfterSilence;
    settle(*ticket, Answer::No, "timeout", Actor::supervisor());
  }
  return ticket->answer;
}

void Questions::add_listener() {
  const std::lock_guard lock(mutex_);
  ++listeners_;
}

void Questions::remove_listener() {
  const std::lock_guard lock(mutex_);
  if (--listeners_ > 0) return;
  for (const Ticket& ticket : tickets())
    settle(*ticket, Answer::No, "unheard", Actor::supervisor());
}

bool Questions::is_heard() const {
  const std::lock_guard lock(mutex_);
  return listeners_ > 0;
}

std::vector<Question> Questions::open() {
  const std::lock_guard lock(mutex_);
  std::vector<Question> questions;
  for (const Ticket& ticket : tickets()) questions.push_back(ticket->question);
  return questions;
}

Questions::Ticket Questions::hold(std::uint64_t id) {
  const std::lock_guard lock(mutex_);
  for (const Ticket& ticket : tickets()) {
    if (ticket->question.id == id) return ticket;
  }
  return nullptr;
}

void Questions::answer(std::uint64_t id, Answer answer, const Actor& by) {
  const Ticket ticket = hold(id);
  const std::lock_guard lock(mutex_);
  if (!ticket || ticket->answer) return;
  if (answer == Answer::No) refused_[ticket->question.key] = Clock::time_point::max();
  settle(*ticket, answer, "asked", by);
}

}  // namespace sandlock::broker
