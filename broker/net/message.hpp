// Sending and receiving one message in the workload's place.
#pragma once

#include <functional>

#include "broker/net/handles.hpp"

namespace sandlock::broker {

struct Message {
  // The data decides nothing, so it stays in the workload's memory until there is room for it.
  std::vector<iovec> parts;
  Destination to;
  std::string control;
  std::vector<Fd> passed;  // what the control data's descriptors have become

  static Message from_header(const Call& call, const msghdr& header);
};

// Blocks, on another thread, exactly when the workload's own call would. `result` turns the number
// of bytes sent into the call's result.
Verdict send_message(const Call& call, Socket socket, Message message, int flags,
                     std::function<size_t(const Call&, size_t)> result);

// recvfrom or recvmsg, in which a datagram seems to come from where `show_sender` says.
Verdict receive_message(const Call& call, Socket socket, bool with_header, int flags,
                        const std::function<Address(const Address&)>& show_sender);

// Writes an address where the caller wants it, and its size at `size_at`.
void write_address(const Call& call, const Address& address, std::uint64_t to,
                   std::uint64_t size_at);

}  // namespace sandlock::broker
