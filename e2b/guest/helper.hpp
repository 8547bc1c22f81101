// A program of ours inside a sandbox: sandlock-files, or the bridge to a kernel. The workload can
// tamper with it, so what it sends is bounded, and trusted no more than the sandbox's files are.
#pragma once

#include <optional>
#include <string>

#include "e2b/wire/envelope.hpp"
#include "e2b/wire/waiting.hpp"
#include "sandlock/sandbox.hpp"

namespace sandlock::e2b {

class Helper {
 public:
  // `name` is for errors. Throws a Failure if it cannot be started.
  Helper(const Sandbox& sandbox, Command command, std::string_view name);
  Helper(const Helper&) = delete;
  Helper& operator=(const Helper&) = delete;
  ~Helper();

  // The calls below give up with Hangup when `client` fires, and throw what the helper reports.
  void serve(pollfd client) { client_ = client; }

  void send(std::string_view message);
  void end();
  // Nothing at the end of an answer.
  std::optional<std::string> receive();
  // A whole answer.
  std::string answer();

  // Any thread may call this. It ends all that the helper has started too, and gives the limit that
  // had ended it before, if one had.
  std::string kill();

  // Readable when `receive` has something, unless `has_buffered`.
  [[nodiscard]] int fd() const { return socket_.get(); }
  [[nodiscard]] bool has_buffered() const { return reader_.has_buffered(); }

 private:
  Helper(const Sandbox& sandbox, Command command, std::string_view name, std::pair<Fd, Fd> sockets);
  void await(short events) const;
  std::string_view read_some();
  void send_frame(Flag flag, std::string_view payload);

  std::string_view name_;
  Fd socket_;
  Process process_;
  pollfd client_{-1, 0, 0};
  std::string buffer_;
  EnvelopeReader reader_;
};

}  // namespace sandlock::e2b
