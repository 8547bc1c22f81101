#include "client/approval.hpp"

#include <sys/socket.h>

#include "client/waiting.hpp"
#include "protocol/connection.hpp"

namespace sandlock::client {

Approval::Approval(Fd socket)
    : connection_(std::make_unique<protocol::Connection>(lift(std::move(socket)))) {
  connection_->send(protocol::request::Approve{});
  for (bool is_answered = false; !is_answered;) {
    const auto message = connection_->try_receive();
    if (!message) {
      await({{connection_->fd(), POLLIN, 0}});
      continue;
    }
    message->throw_if_error();
    take(*message);
    is_answered = message->answers.has_value();
  }
}

Approval::~Approval() = default;

void Approval::take(const protocol::Message& message) {
  if (const auto* question = message.get<protocol::reply::Question>())
    open_.push_back({question->question, question->access});
  if (const auto* settled = message.get<protocol::reply::Settled>()) {
    std::erase_if(open_, [&](const auto& one) { return one.question == settled->question; });
  }
}

int Approval::fd() const {
  return connection_->fd();
}

std::optional<Approval::Asked> Approval::try_next() {
  while (const auto message = connection_->try_receive()) take(*message);
  if (open_.empty()) return std::nullopt;
  Asked oldest = std::move(open_.front());
  open_.pop_front();
  return oldest;
}

std::optional<Approval::Asked> Approval::next() try {
  for (;;) {
    if (auto asked = try_next()) return asked;
    await({{fd(), POLLIN, 0}});
  }
} catch (const SandboxError&) {
  return std::nullopt;
}

void Approval::answer(std::uint64_t question, Answer answer) {
  const std::scoped_lock lock(send_mutex_);
  connection_->send_if_ready(protocol::request::Answer{question, answer});
}

void Approval::close() {
  if (creator_.is_this_process()) shutdown(connection_->fd(), SHUT_RDWR);
}

ApprovalThreads::~ApprovalThreads() {
  // A fork of the host has none of the threads to join.
  if (!creator_.is_this_process()) {
    static_cast<void>(served_.release());  // NOLINT(bugprone-unused-return-value)
    return;
  }
  for (const Served& one : *served_) one.approval->close();
}

void ApprovalThreads::serve(std::shared_ptr<Approval> approval) {
  const std::scoped_lock lock(mutex_);
  served_->remove_if([](const Served& one) { return one.is_done.load(); });
  Served& served = served_->emplace_back();
  served.approval = std::move(approval);
  served.thread = std::jthread([this, &served] {
    while (const auto question = served.approval->next()) {
      Answer answer = Answer::No;
      try {
        answer = handler_(question->access);
      } catch (...) {  // NOLINT(bugprone-empty-catch): that means no
      }
      served.approval->answer(question->question, answer > Answer::Sandbox ? Answer::No : answer);
    }
    served.is_done = true;
  });
}

}  // namespace sandlock::client
