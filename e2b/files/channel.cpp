#include "e2b/files/channel.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/text.hpp"
#include "e2b/wire/failure.hpp"

namespace sandlock::e2b {
namespace {

constexpr size_t kLargestCall = 1U << 20U;

void send_frame(Flag flag, std::string_view payload) {
  if (!write_all(STDOUT_FILENO, encode_envelope(flag, payload))) fail("answer the server");
}

}  // namespace

Channel::Channel()
    : reader_(
          [this] {
            const ssize_t size =
                retry([&] { return read(STDIN_FILENO, buffer_.data(), buffer_.size()); });
            return std::string_view(buffer_.data(), size < 0 ? 0 : size);
          },
          kLargestCall) {}

void Channel::send(std::string_view message) {
  for (size_t at = 0; at < message.size(); at += kHelperPiece) {
    send_frame(Flag::Message, message.substr(at, kHelperPiece));
  }
}

void Channel::end() {
  send_frame(Flag::End, {});
}

void Channel::fail() noexcept {
  const Failure failure = current_failure();
  const std::string payload = cat(static_cast<char>(failure.code()), failure.what());
  write_all(STDOUT_FILENO, encode_envelope(Flag::Failed, payload));
}

}  // namespace sandlock::e2b
