#include "e2b/guest/helper.hpp"

#include <sys/socket.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "e2b/files/channel.hpp"
#include "e2b/http/exchange.hpp"
#include "e2b/wire/failure.hpp"

namespace sandlock::e2b {
namespace {

constexpr size_t kAnswerBytes = 64U << 20U;
constexpr size_t kSmallRead = 4U << 10U;
constexpr std::chrono::seconds kCleanUpPatience{1};

// A socket, unlike a pipe, cannot be opened again through /proc by the workload.
Command on_socket(Command command, const Fd& socket) {
  command.in = command.out = Stdio::descriptor(socket.get());
  command.err = Stdio::null();
  command.grant_program = false;
  return command;
}

}  // namespace

Helper::Helper(const Sandbox& sandbox, Command command, std::string_view name)
    : Helper(sandbox, std::move(command), name, make_socket_pair(SOCK_STREAM)) {}

Helper::Helper(const Sandbox& sandbox, Command command, std::string_view name,
               std::pair<Fd, Fd> sockets)
    : name_(name),
      socket_(std::move(sockets.first)),
      process_(sandbox.spawn(on_socket(std::move(command), sockets.second))),
      buffer_(kSmallRead, '\0'),
      reader_([this] { return read_some(); }, kHelperPiece) {
  if (process_.pid() == 0) {
    throw Failure(Code::Internal, cat("cannot start ", name_, ": ", process_.wait().error));
  }
}

// Hanging up lets it take back a partial upload, before the Process kills it.
Helper::~Helper() {
  socket_.reset();
  try {
    process_.wait(kCleanUpPatience);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it went with its sandbox
  }
}

std::string Helper::kill() {
  const Result& result = process_.kill();
  return is_resource_limit(result.reason) ? result.error : "";
}

void Helper::await(short events) const {
  std::array<pollfd, 2> fds{{{socket_.get(), events, 0}, client_}};
  wait_for(fds);
  if (fds[0].revents == 0) throw Hangup();
}

std::string_view Helper::read_some() {
  await(POLLIN);
  const ssize_t size = retry([&] { return recv(fd(), buffer_.data(), buffer_.size(), 0); });
  if (size <= 0) throw SandboxError(cat(name_, " was ended inside the sandbox"));
  if (size == std::ssize(buffer_)) buffer_.resize(kHelperPiece);
  return {buffer_.data(), static_cast<size_t>(size)};
}

void Helper::send_frame(Flag flag, std::string_view payload) {
  const std::string frame = encode_envelope(flag, payload);
  for (std::string_view rest = frame; !rest.empty();) {
    const ssize_t sent = ::send(fd(), rest.data(), rest.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent >= 0) {
      rest.remove_prefix(sent);
    } else if (errno == EAGAIN) {
      await(POLLOUT);
    } else {
      answer();  // it says why it stopped listening
      throw SandboxError(cat(name_, " stopped listening"));
    }
  }
}

void Helper::send(std::string_view message) {
  send_frame(Flag::Message, message);
}

void Helper::end() {
  send_frame(Flag::End, {});
}

std::optional<std::string> Helper::receive() {
  Envelope frame = reader_.next().value_or(Envelope{Flag::End});
  if (frame.flag == Flag::End) return std::nullopt;
  if (frame.flag == Flag::Message || frame.payload.empty()) return std::move(frame.payload);
  const Code code = std::min(static_cast<Code>(frame.payload[0]), Code::Internal);
  throw Failure(code, frame.payload.substr(1));
}

std::string Helper::answer() {
  std::string whole;
  while (const auto piece = receive()) {
    if (whole.size() + piece->size() > kAnswerBytes) {
      throw Failure(Code::TooLarge, cat("the answer is over the limit of ", kAnswerBytes,
                                        " bytes; list fewer levels at once"));
    }
    whole += *piece;
  }
  return whole;
}

}  // namespace sandlock::e2b
