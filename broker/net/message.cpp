#include "broker/net/message.hpp"

#include <netinet/in.h>
#include <netinet/udp.h>
#include <poll.h>
#include <sys/uio.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <utility>

#include "broker/core/routes.hpp"
#include "broker/net/control_data.hpp"
#include "broker/net/waiting.hpp"

namespace sandlock::broker {
namespace {

constexpr size_t kStreamPiece = 128U << 10U;
constexpr size_t kLargestControl = 4096;

std::uint64_t number(const void* pointer) {
  return reinterpret_cast<std::uint64_t>(pointer);
}

std::vector<iovec> read_parts(const Call& call, const msghdr& header) {
  if (header.msg_iovlen > UIO_MAXIOV) throw CallError{EMSGSIZE};
  std::vector<iovec> parts(header.msg_iovlen);
  call.read(number(header.msg_iov), parts.data(), parts.size() * sizeof(iovec));
  return parts;
}

// Copies up to `most` bytes, from `offset` on.
std::string gather(const Call& call, const std::vector<iovec>& parts, size_t offset, size_t most) {
  std::string data;
  for (const iovec& part : parts) {
    const size_t skipped = std::min(offset, part.iov_len);
    offset -= skipped;
    data += call.read_bytes(number(part.iov_base) + skipped,
                            std::min(part.iov_len - skipped, most - data.size()));
  }
  return data;
}

class Sending {
 public:
  Sending(Socket socket, Message message, int flags)
      : socket_(std::move(socket)), message_(std::move(message)), flags_(flags) {
    for (const iovec& part : message_.parts) {
      size_ += std::min<size_t>(part.iov_len, INT32_MAX - size_);
    }
    int buffer = 0;
    socklen_t size = sizeof buffer;
    getsockopt(socket_.fd.get(), SOL_SOCKET, SO_SNDBUF, &buffer, &size);
    if (socket_.type != SOCK_STREAM && std::cmp_greater(size_, std::max(buffer, UINT16_MAX)))
      throw CallError{EMSGSIZE};
  }

  // Sends one piece. False if the workload's own call would go on.
  bool advance(const Call& call) {
    std::string data =
        gather(call, message_.parts, sent_,
               socket_.type == SOCK_STREAM ? std::min(kStreamPiece, size_ - sent_) : size_);
    iovec part{data.data(), data.size()};
    const Address& to = message_.to.address;
    const msghdr header{.msg_name = to.size == 0 ? nullptr : const_cast<sockaddr*>(to.get()),
                        .msg_namelen = to.size,
                        .msg_iov = &part,
                        .msg_iovlen = 1,
                        .msg_control = message_.control.data(),
                        .msg_controllen = sent_ == 0 ? message_.control.size() : 0};
    const ssize_t size =
        sendmsg(socket_.fd.get(), &header, (flags_ | MSG_DONTWAIT | MSG_NOSIGNAL) & ~MSG_ZEROCOPY);
    error_ = size < 0 ? errno : 0;
    if (size > 0) sent_ += size;
    const bool unfinished = error_ == EAGAIN || (error_ == 0 && sent_ < size_);
    return !unfinished || (flags_ & MSG_DONTWAIT) != 0 || !socket_.blocking();
  }

  void block(const Call& call) {
    SocketWait wait(call, socket_.fd.get(), SO_SNDTIMEO);
    // An unconnected datagram socket is always writable, however full its receiver is.
    const short events = message_.to.address.size == 0 ? POLLOUT : 0;
    do {
      error_ = wait.pause(events, EAGAIN);
    } while (error_ == 0 && !advance(call));
  }

  size_t finish(const Call& call) {
    // Before the answer, so that the workload's close is the last.
    socket_.fd.reset();
    message_.passed.clear();
    if (error_ == 0 || sent_ > 0) return sent_;
    if (error_ == EPIPE && (flags_ & MSG_NOSIGNAL) == 0 && socket_.type == SOCK_STREAM) {
      const pid_t process = call.process();
      if (call.waiting()) tgkill(process, call.thread(), SIGPIPE);
    }
    throw CallError{error_};
  }

 private:
  Socket socket_;
  Message message_;
  int flags_;
  size_t size_ = 0;
  size_t sent_ = 0;
  int error_ = 0;
};

// Returns how much of `data` fitted.
size_t write_received(const Call& call, bool with_header, std::string_view data,
                      const Address& from) {
  const std::uint64_t first = call.argument(1);
  if (!with_header) {
    data = data.substr(0, call.argument(2));
    call.write(first, data.data(), data.size());
    write_address(call, from, call.argument(4), call.argument(5));
    return data.size();
  }
  auto header = call.read<msghdr>(first);
  size_t written = 0;
  for (const iovec& part : read_parts(call, header)) {
    const std::string_view piece = data.substr(written, part.iov_len);
    call.write(number(part.iov_base), piece.data(), piece.size());
    written += piece.size();
  }
  header.msg_controllen = 0;
  header.msg_flags = written < data.size() ? MSG_TRUNC : 0;
  call.write(first, &header, sizeof header);
  write_address(call, from, number(header.msg_name), first + offsetof(msghdr, msg_namelen));
  return written;
}

}  // namespace

void write_address(const Call& call, const Address& address, std::uint64_t to,
                   std::uint64_t size_at) {
  if (to == 0) return;
  call.write(to, &address.storage, std::min(address.size, call.read<socklen_t>(size_at)));
  call.write(size_at, &address.size, sizeof address.size);
}

Message Message::from_header(const Call& call, const msghdr& header) {
  Message message{read_parts(call, header)};
  if (header.msg_controllen > kLargestControl) throw CallError{ENOBUFS};
  message.control = call.read_bytes(number(header.msg_control), header.msg_controllen);
  translate_control_data(
      message.control, [&](int fd) { return message.passed.emplace_back(call.take_fd(fd)).get(); });
  return message;
}

Verdict send_message(const Call& call, Socket socket, Message message, int flags,
                     std::function<size_t(const Call&, size_t)> result) {
  const auto sending = std::make_shared<Sending>(std::move(socket), std::move(message), flags);
  const auto finish = [sending, result = std::move(result)](const Call& sender) {
    return Verdict::value(static_cast<std::int64_t>(result(sender, sending->finish(sender))));
  };
  if (sending->advance(call)) return finish(call);
  return answer_later(call, [sending, finish](const Call& later) {
    sending->block(later);
    return finish(later);
  });
}

Verdict receive_message(const Call& call, Socket socket, bool with_header, int flags,
                        const std::function<Address(const Address&)>& show_sender) {
  const bool blocks = (flags & MSG_DONTWAIT) == 0 && socket.blocking();
  const auto fd = std::make_shared<Fd>(std::move(socket.fd));
  const auto attempt = [=](const Call& receiver) {
    std::string data(UINT16_MAX, '\0');
    Address from{.size = sizeof(sockaddr_storage)};
    const ssize_t size = recvfrom(fd->get(), data.data(), data.size(), flags | MSG_DONTWAIT,
                                  reinterpret_cast<sockaddr*>(&from.storage), &from.size);
    if (size < 0) return Verdict::error(errno);
    data.resize(size);
    const size_t fitted = write_received(receiver, with_header, data, show_sender(from));
    return Verdict::value((flags & MSG_TRUNC) != 0 ? size : static_cast<ssize_t>(fitted));
  };
  if (const Verdict verdict = attempt(call); verdict.result != -EAGAIN || !blocks) return verdict;
  return answer_later(call, [fd, attempt](const Call& later) {
    for (SocketWait wait(later, fd->get(), SO_RCVTIMEO);;) {
      if (const int stop = wait.pause(POLLIN, EAGAIN)) return Verdict::error(stop);
      if (const Verdict verdict = attempt(later); verdict.result != -EAGAIN) return verdict;
    }
  });
}

}  // namespace sandlock::broker
