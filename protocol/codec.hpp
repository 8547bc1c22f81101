// Between typed messages and frames. Decoding throws on anything that does not fit.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "protocol/frame.hpp"
#include "protocol/replies.hpp"
#include "protocol/requests.hpp"

namespace sandlock::protocol {

// Chosen by the client, and repeated in the reply.
using RequestId = std::optional<std::uint64_t>;

// A frame that is ready to be written.
struct Encoded {
  std::string bytes;
  std::vector<Fd> fds;
};

std::string encode_request(const Request& request, RequestId id, size_t fd_count = 0);
Request decode_request(const Frame& frame);
// Apart, so that even a request that is refused gets its id back.
RequestId id_of(const Frame& frame);

// What is too large for a frame becomes an error.
Encoded encode_reply(const Reply& reply, RequestId id, std::vector<Fd> fds = {});
Encoded encode_event(const Reply& event, std::vector<Fd> fds = {});
Reply decode_reply(const Frame& frame);
bool is_event(const Frame& frame);

Json write_summary(const Summary& summary);
Json write_foreground(const reply::Foreground& foreground);

}  // namespace sandlock::protocol
