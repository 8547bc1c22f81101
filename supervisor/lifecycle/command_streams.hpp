// The supervisor's ends of one command's streams.
#pragma once

#include <array>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "protocol/spawn_request.hpp"
#include "supervisor/loop/streams.hpp"
#include "supervisor/terminal/naming.hpp"
#include "supervisor/terminal/pty.hpp"

namespace sandlock::supervisor {

class Sandbox;

class CommandStreams {
 public:
  explicit CommandStreams(Sandbox& sandbox) : sandbox_(sandbox) {}
  CommandStreams(const CommandStreams&) = delete;
  CommandStreams& operator=(const CommandStreams&) = delete;

  // Returns the command's ends. `fds` are the request's descriptors.
  std::array<Fd, 3> open(const protocol::SpawnRequest& request, std::vector<Fd> fds);
  // Stops or resumes reading what goes to the sandbox's log.
  void hold_log(bool held);
  // Takes the output that is waiting, and lets go of everything.
  void finish();

  // Null unless it has one that is open.
  [[nodiscard]] Pty* pty() const { return pty_ && pty_->is_open() ? pty_.get() : nullptr; }
  [[nodiscard]] const Capture& capture(int stream) const { return captures_.at(stream); }
  // Why output was lost on its way to a file, or zero.
  [[nodiscard]] int write_error() const { return write_error_; }
  // For the connection that asked for a PTY: its output, and its master.
  std::vector<Fd> take_owner_fds() { return std::move(owner_fds_); }

 private:
  std::array<Fd, 3> open_pty(const protocol::SpawnRequest& request);
  Fd admit(Fd stream, size_t number);
  Fd relay(Fd file, size_t number);
  [[nodiscard]] Collector::Sink to_log() const;

  Sandbox& sandbox_;
  std::unique_ptr<Pty> pty_;
  bool pty_is_logged_ = false;
  std::vector<Fd> owner_fds_;
  std::array<Capture, 3> captures_;
  std::list<Collector> capturing_;
  std::list<Collector> logging_;
  std::optional<Feeder> feeder_;
  Fd relayed_input_;  // the command's end, which tells how much it left unread
  std::optional<FileId> relayed_output_;
  int write_error_ = 0;
  std::list<NamedTerminal> terminals_;
};

// Those that the request has beyond its streams, from the end of `fds`. Throws.
std::vector<Fd> take_pipes(const protocol::SpawnRequest& request, std::vector<Fd>& fds);

}  // namespace sandlock::supervisor
