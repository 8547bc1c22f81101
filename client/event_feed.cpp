#include "client/event_feed.hpp"

#include <sys/socket.h>

#include "client/waiting.hpp"

namespace sandlock::client {

EventFeed::EventFeed(Fd socket) : connection_(lift(std::move(socket))) {
  earlier_ = connection_.request(protocol::request::Events{.follow = true})
                 .expect<protocol::reply::Events>()
                 .lines;
}

std::optional<std::string> EventFeed::poll() try {
  if (!earlier_.empty()) return std::exchange(earlier_, {});
  while (const auto message = connection_.try_receive()) {
    if (message->get<protocol::reply::Ended>() != nullptr) return "";
    const auto* events = message->get<protocol::reply::Events>();
    if (events != nullptr && !events->lines.empty()) return events->lines;
  }
  return std::nullopt;
} catch (const SandboxError&) {
  return "";
}

void EventFeed::close() {
  shutdown(connection_.fd(), SHUT_RDWR);
}

}  // namespace sandlock::client
