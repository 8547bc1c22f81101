#include "e2b/server/file_helper.hpp"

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
  return command;
}

}  // namespace

FileHelper::FileHelper(const Sandbox& sandbox, const std::string& program, const Places& places,
                       const std::string& method)
    : FileHelper(sandbox,
                 {.argv = {program, method, places.home, places.start},
                  .cwd = "/",
                  .grant_program = false},
                 make_socket_pair(SOCK_STREAM)) {}

FileHelper::FileHelper(const Sandbox& sandbox, Command command, std::pair<Fd, Fd> sockets)
    : socket_(std::move(sockets.first)),
      process_(sandbox.spawn(on_socket(std::move(command), sockets.second))),
      buffer_(kSmallRead, '\0'),
      reader_([this] { return read_some(); }, kHelperPiece) {
  if (process_.pid() == 0) {
    throw Failure(Code::Internal, "cannot start the file helper: " + process_.wait().error);
  }
}

// Hanging up lets it take back a partial upload, before the Process kills it.
FileHelper::~FileHelper() {
  socket_.reset();
  try {
    process_.wait(kCleanUpPatience);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it went with its sandbox
  }
}

void FileHelper::await(short events) const {
  std::array<pollfd, 2> fds{{{socket_.get(), events, 0}, client_}};
  wait_for(fds);
  if (fds[0].revents == 0) throw Hangup();
}

std::string_view FileHelper::read_some() {
  await(POLLIN);
  const ssize_t size = retry([&] { return recv(fd(), buffer_.data(), buffer_.size(), 0); });
  if (size <= 0) throw SandboxError("the file helper was ended inside the sandbox");
  if (size == std::ssize(buffer_)) buffer_.resize(kHelperPiece);
  return {buffer_.data(), static_cast<size_t>(size)};
}

void FileHelper::send_frame(Flag flag, std::string_view payload) {
  const std::string frame = encode_envelope(flag, payload);
  for (std::string_view rest = frame; !rest.empty();) {
    const ssize_t sent = ::send(fd(), rest.data(), rest.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent >= 0) {
      rest.remove_prefix(sent);
    } else if (errno == EAGAIN) {
      await(POLLOUT);
    } else {
      answer();  // it says why it stopped listening
      throw SandboxError("the file helper stopped listening");
    }
  }
}

void FileHelper::send(std::string_view message) {
  send_frame(Flag::Message, message);
}

void FileHelper::end() {
  send_frame(Flag::End, {});
}

std::optional<std::string> FileHelper::receive() {
  Envelope frame = reader_.next().value_or(Envelope{Flag::End});
  if (frame.flag == Flag::End) return std::nullopt;
  if (frame.flag == Flag::Message || frame.payload.empty()) return std::move(frame.payload);
  const Code code = std::min(static_cast<Code>(frame.payload[0]), Code::Internal);
  throw Failure(code, frame.payload.substr(1));
}

std::string FileHelper::answer() {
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
