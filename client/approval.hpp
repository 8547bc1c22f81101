// Answering one sandbox's questions.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "client/launcher.hpp"
#include "sandlock/sandbox.hpp"

namespace sandlock::protocol {
class Connection;
struct Message;
}  // namespace sandlock::protocol

namespace sandlock::client {

// One thread may answer while another waits for the next question.
class Approval {
 public:
  struct Asked {
    std::uint64_t question;
    AccessRequest access;
  };

  // Returns once the supervisor puts its questions to us. Throws if it will not.
  explicit Approval(Fd socket);
  Approval(const Approval&) = delete;
  Approval& operator=(const Approval&) = delete;
  ~Approval();

  // The oldest that is still open. Nothing once the sandbox has ended, or after `close`.
  std::optional<Asked> next();
  // The same for an event loop: nothing if there is none now. It throws where `next` gives nothing.
  std::optional<Asked> try_next();
  [[nodiscard]] int fd() const;
  // An answer that comes too late is dropped.
  void answer(std::uint64_t question, Answer answer);
  void close();

 private:
  void take(const protocol::Message& message);

  Creator creator_;
  std::unique_ptr<protocol::Connection> connection_;
  std::deque<Asked> open_;
  std::mutex send_mutex_;
};

// It is given the questions of a lasting sandbox, or of each fresh one before its command starts,
// and is called by whoever starts that.
using ServeApproval = std::function<void(std::shared_ptr<Approval>)>;
// For the language bindings, which have threads of their own.
void on_approval(Sandbox& sandbox, ServeApproval serve);

// Calls a handler for each question, on a thread for each sandbox.
class ApprovalThreads {
 public:
  explicit ApprovalThreads(AccessHandler handler) : handler_(std::move(handler)) {}
  ApprovalThreads(const ApprovalThreads&) = delete;
  ApprovalThreads& operator=(const ApprovalThreads&) = delete;
  // Waits for the calls that are under way.
  ~ApprovalThreads();

  void serve(std::shared_ptr<Approval> approval);

 private:
  struct Served {
    std::shared_ptr<Approval> approval;
    std::atomic<bool> is_done = false;
    std::jthread thread;
  };

  Creator creator_;
  AccessHandler handler_;
  std::mutex mutex_;
  std::unique_ptr<std::list<Served>> served_ = std::make_unique<std::list<Served>>();
};

}  // namespace sandlock::client
