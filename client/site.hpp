// Where commands run: a fresh sandbox for each, or a lasting one.
#pragma once

#include "client/approval.hpp"
#include "client/channel.hpp"
#include "protocol/places.hpp"
#include "sandlock/sandbox.hpp"

namespace sandlock::client {

class Site {
 public:
  static std::unique_ptr<Site> per_command(const Policy& policy, const std::string& name);
  static std::unique_ptr<Site> start(const Policy& policy, const std::string& name);
  static std::unique_ptr<Site> connect(const std::string& name);

  Site() = default;
  Site(const Site&) = delete;
  Site& operator=(const Site&) = delete;
  ~Site();

  [[nodiscard]] bool lasting() const { return watcher_ != nullptr; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const Policy& policy() const { return policy_; }
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }

  struct Opening {
    std::unique_ptr<Channel> channel;  // ready for `spawn`
    Channel::Ticket created;           // null in a lasting sandbox
  };
  [[nodiscard]] Opening open_channel() const;
  // The second half of `start`: the fresh sandbox of this opening serves every command from now on.
  void stay_up(Opening opening);

  void on_approval(ServeApproval serve);

  // The rest throws unless the sandbox is a lasting one.
  protocol::Message ask(const protocol::Request& request) const;  // NOLINT(modernize-use-nodiscard)
  [[nodiscard]] Fd dial_lasting() const;
  // `orderly` is as for `sandlock kill`.
  void request_close(bool success, Duration grace, bool orderly = false);
  const Outcome* poll();
  const Outcome& wait();
  int fd();

 private:
  [[nodiscard]] Channel& watcher() const;
  [[nodiscard]] protocol::request::Create creation() const;
  [[nodiscard]] Fd dial() const;

  Policy policy_;
  std::string name_;
  std::vector<std::string> warnings_;
  std::optional<protocol::RuntimeFolder> folder_;
  pid_t supervisor_pid_ = 0;
  std::unique_ptr<Channel> watcher_;  // the owner's connection, or one that waits for the end

  mutable std::mutex mutex_;
  ServeApproval serve_approval_;
  std::optional<bool> success_;  // as the first close gave it
  std::optional<Outcome> outcome_;
  Poller poller_;
};

// One more connection to a fresh sandbox.
Fd dial_created(const protocol::reply::Created& created);

}  // namespace sandlock::client
