#include "proxy/relay/session.hpp"

#include <unistd.h>

#include <array>

#include "base/error.hpp"

namespace sandlock::proxy {

Session::Session(Fd to_client, Fd to_server, Fd to_judge, const Keyring& keyring)
    : client(std::move(to_client)),
      server(std::move(to_server)),
      judge_(std::move(to_judge)),
      keyring_(keyring) {}

bool Session::exchange(std::optional<Clock::time_point> deadline) {
  const bool is_server_up = failure.empty();
  const bool has_moved = client.pump();
  if ((is_server_up && server.pump()) || has_moved) {
    silent_at_ = Clock::now() + kLongestSilence;
    // A busy stream must not keep another from its ruling.
    if (open_questions_ == 0) return true;
    deadline = Clock::time_point();
  }
  std::array events{client.interest(), is_server_up ? server.interest() : pollfd{-1, 0, 0},
                    pollfd{open_questions_ > 0 ? judge_.get() : -1, POLLIN, 0}};
  const bool has_news = await_events(events, std::min(deadline.value_or(silent_at_), silent_at_));
  if (events[0].revents != 0) client.wake();
  if (events[1].revents != 0) server.wake();
  has_ruling_ = events[2].revents != 0;
  return has_news || deadline == Clock::time_point();
}

void Session::close() {
  server.finish();
  if (failure.empty()) server.pump();
  client.close_gently();
  if (failure.empty() && !server.output.empty()) server.close_gently();
}

void Session::send(const Query& query) {
  if (!write_all(judge_.get(), protocol::proxy::encode(query))) fail("ask the judge");
  ++open_questions_;
}

Query Session::ask(std::uint32_t id, const Head& request) {
  Query query = describe_request(request, route);
  query.id = id;
  query.carried = keyring_.carried_by(request);
  send(query);
  return query;
}

void Session::ask_about_fault(const std::string& why) {
  send({.method = "?", .host = route.host, .port = route.port, .fault = why});
}

std::optional<Ruling> Session::next_ruling() {
  if (!std::exchange(has_ruling_, false)) return std::nullopt;
  std::array<char, protocol::proxy::kLongestMessage> bytes;
  const ssize_t size = check(read(judge_.get(), bytes.data(), bytes.size()), "hear the judge");
  auto ruling = protocol::proxy::decode<Ruling>({bytes.data(), static_cast<size_t>(size)});
  if (!ruling) throw SandboxError("the judge has gone");
  --open_questions_;
  return ruling;
}

LocalReply Session::bad_gateway(std::string_view why) const {
  return {kBadGateway, cat("cannot use ", HostPort{route.host, route.port}.text(), ": ", why)};
}

std::optional<LocalReply> Session::admit(Head& request, const Query& query, const Ruling& ruling,
                                         Exposure& exposure) const {
  if (!ruling.refusal.empty()) return LocalReply{kForbidden, ruling.refusal};
  if (!failure.empty()) return bad_gateway(failure);
  conform_request(request, route, query, ruling);
  exposure = keyring_.equip(request, ruling);
  if (exposure.was_sent && !route.is_private) throw SandboxError("a value was to go in the clear");
  return std::nullopt;
}

}  // namespace sandlock::proxy
