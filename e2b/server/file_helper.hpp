// One run of sandlock-files inside a sandbox. The workload can tamper with it, so what it sends is
// bounded, and trusted no more than the sandbox's files are.
#pragma once

#include <optional>
#include <string>

#include "e2b/wire/envelope.hpp"
#include "e2b/wire/paths.hpp"
#include "e2b/wire/waiting.hpp"
#include "sandlock/sandbox.hpp"

namespace sandlock::e2b {

class FileHelper {
 public:
  FileHelper(const Sandbox& sandbox, const std::string& program, const Places& places,
             const std::string& method);
  FileHelper(const FileHelper&) = delete;
  FileHelper& operator=(const FileHelper&) = delete;
  ~FileHelper();

  // The calls below give up with Hangup when `client` fires, and throw what the helper reports.
  void serve(pollfd client) { client_ = client; }

  void send(std::string_view message);
  void end();
  // Nothing at the end of an answer.
  std::optional<std::string> receive();
  // A whole answer.
  std::string answer();

  // Readable when `receive` has something, unless `has_buffered`.
  [[nodiscard]] int fd() const { return socket_.get(); }
  [[nodiscard]] bool has_buffered() const { return reader_.has_buffered(); }

 private:
  FileHelper(const Sandbox& sandbox, Command command, std::pair<Fd, Fd> sockets);
  void await(short events) const;
  std::string_view read_some();
  void send_frame(Flag flag, std::string_view payload);

  Fd socket_;
  Process process_;
  pollfd client_{-1, 0, 0};
  std::string buffer_;
  EnvelopeReader reader_;
};

}  // namespace sandlock::e2b
