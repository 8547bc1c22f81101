#include "broker/net/resolver.hpp"

#define CARES_NO_DEPRECATED  // their replacements are too new for Debian 12
#include <ares.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <list>
#include <map>
#include <thread>

#include <algorithm>
#include <nlohmann/json.hpp>
#include "broker/net/address.hpp"
#include "broker/net/dns.hpp"
#include "explain/cures.hpp"

namespace sandlock::broker {
namespace {

constexpr int kServerFailure = 2;
constexpr int kNoSuchName = 3;
constexpr size_t kMostLookups = 256;
constexpr size_t kMostStreams = 64;
constexpr int kSliceMs = 50;
// A client asks for each kind of address in turn, and all that is one look-up.
constexpr auto kOnceLasts = std::chrono::seconds(2);

class Server {
 public:
  Server(std::shared_ptr<Oversight> oversight, std::shared_ptr<AddressNames> names,
         Resolver::Asker asker, std::vector<std::string> free_names)
      : oversight_(std::move(oversight)),
        names_(std::move(names)),
        asker_(std::move(asker)),
        free_names_(std::move(free_names)) {}

  const Fd udp = open_on_loopback(SOCK_DGRAM);
  const Fd tcp = open_on_loopback(SOCK_STREAM);

  [[noreturn]] void run() {
    for (;;) step();
  }

 private:
  struct Stream {
    Fd socket;
    std::string input;
  };
  using Reply = std::function<void(const DnsQuery&, std::string)>;
  struct Lookup {
    Server* server;
    DnsQuery query;
    std::string rule_name;
    Reply reply;
  };

  // One that waits for somebody's answer.
  struct Held {
    Lookup lookup;
    Actor actor;
    Questions::Ticket ticket;
  };

  void step() {
    std::vector<pollfd> fds{{udp.get(), POLLIN, 0}, {tcp.get(), POLLIN, 0}};
    for (const auto& stream : streams_) fds.push_back({stream->socket.get(), POLLIN, 0});
    const size_t upstream = fds.size();
    for (const auto& [fd, events] : upstream_) fds.push_back({fd, events, 0});
    poll(fds.data(), fds.size(), lookups_ > 0 || !held_.empty() ? kSliceMs : -1);
    held_.remove_if([&](const Held& held) { return resume(held); });

    for (const pollfd& each : std::span(fds).subspan(upstream)) {
      ares_process_fd(channel_, (each.revents & ~POLLOUT) != 0 ? each.fd : ARES_SOCKET_BAD,
                      (each.revents & POLLOUT) != 0 ? each.fd : ARES_SOCKET_BAD);
    }
    if (channel_ != nullptr) ares_process_fd(channel_, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    auto state = fds.begin() + 2;
    streams_.remove_if(
        [&](const auto& stream) { return state++->revents != 0 && !read_from(stream); });
    if (fds[0].revents != 0) read_datagram();
    if (fds[1].revents != 0) accept_stream();
    // A new channel reads /etc/resolv.conf again, which changes as a laptop moves.
    if (lookups_ == 0 && channel_ != nullptr) ares_destroy(std::exchange(channel_, nullptr));
  }

  void accept_stream() {
    if (streams_.size() >= kMostStreams) streams_.pop_front();
    Fd socket(accept4(tcp.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (socket) streams_.push_back(std::make_shared<Stream>(Stream{std::move(socket), ""}));
  }

  void read_datagram() {
    std::array<char, 4096> packet;
    Address from{.size = sizeof(sockaddr_storage)};
    const ssize_t size = recvfrom(udp.get(), packet.data(), packet.size(), 0,
                                  reinterpret_cast<sockaddr*>(&from.storage), &from.size);
    if (size <= 0) return;
    handle({packet.data(), static_cast<size_t>(size)},
           [this, from](const DnsQuery& query, std::string reply) {
             if (reply.size() > (query.extended ? 1232 : 512))
               reply = query.refusal(0, /*truncated=*/true);
             sendto(udp.get(), reply.data(), reply.size(), 0, from.get(), from.size);
           });
  }

  // False once it has closed.
  bool read_from(const std::shared_ptr<Stream>& stream) {
    std::array<char, 4096> bytes;
    const ssize_t size = read(stream->socket.get(), bytes.data(), bytes.size());
    if (size <= 0) return size < 0 && errno == EAGAIN;
    std::string& input = stream->input.append(bytes.data(), size);
    while (input.size() >= 2) {
      const size_t length =
          static_cast<unsigned char>(input[0]) * 256U + static_cast<unsigned char>(input[1]);
      if (input.size() < 2 + length) break;
      handle(
          std::string_view(input).substr(2, length), [stream](const DnsQuery&, std::string reply) {
            reply.insert(
                0, {static_cast<char>(reply.size() / 256), static_cast<char>(reply.size() % 256)});
            send_with_fds(stream->socket.get(), reply, {});
          });
      input.erase(0, 2 + length);
    }
    return true;
  }

  void handle(std::string_view packet, const Reply& reply) {
    const auto query = DnsQuery::parse(packet);
    if (!query) return;
    // A rule with one label can only mean a host under a search domain.
    const std::string bare = ResolverConfig::read().strip_search(query->name);
    const bool local = bare.find('.') == std::string::npos && !decide(query->name).allowed();
    const Lookup lookup{this, *query, local ? bare : query->name, reply};
    const std::string& name = lookup.rule_name;
    const rules::Decision decision = decide(name);
    if (decision.allowed()) return look_up(lookup, asker_());
    const bool guess = bare != query->name && !local;  // the client goes on to the bare name
    if (guess || name.ends_with(".arpa")) return reply(*query, query->refusal(kNoSuchName));

    const Actor actor = asker_();
    Questions::Ticket ticket;
    if (decision.remedy && held_.size() < kMostLookups) {
      // The question of an earlier query may have been answered this very moment.
      const auto earlier =
          std::ranges::find(held_, name, [](const Held& one) { return one.lookup.rule_name; });
      ticket = earlier != held_.end()
                   ? earlier->ticket
                   : oversight_->questions.ask({{"resolve", name}, actor, *decision.remedy});
    }
    if (!ticket) return refuse(lookup, actor);
    held_.push_back({lookup, actor, std::move(ticket)});
  }

  [[nodiscard]] rules::Decision decide(const std::string& name) const {
    if (std::ranges::count(free_names_, name) > 0 ||
        (name == excused_ && std::chrono::steady_clock::now() < excused_until_)) {
      return rules::Decision::allow();
    }
    return oversight_->rules()->decide(rules::Resolve{name});
  }

  // False if it must go on waiting.
  bool resume(const Held& held) {
    const auto answer = oversight_->questions.await(held.ticket, {});
    if (answer == Answer::Once) {
      excused_ = held.lookup.rule_name;
      excused_until_ = std::chrono::steady_clock::now() + kOnceLasts;
    }
    const bool is_allowed = decide(held.lookup.rule_name).allowed();
    if (is_allowed) {
      look_up(held.lookup, held.actor);
    } else if (answer) {
      refuse(held.lookup, held.actor);
    }
    return is_allowed || answer;
  }

  void refuse(const Lookup& lookup, const Actor& actor) {
    const std::string& name = lookup.query.name;
    oversight_->record(
        {.operation = "resolve", .target = name, .allow = explain::flags_of(decide(name))}, actor);
    lookup.reply(lookup.query, lookup.query.refusal(kNoSuchName));
  }

  void look_up(const Lookup& lookup, const Actor& actor) {
    const DnsQuery& query = lookup.query;
    oversight_->events.add("lookup", actor,
                           {{"name", protocol::write_bytes(query.name)}, {"type", query.type}});
    if (lookups_ >= kMostLookups || !open_channel())
      return lookup.reply(query, query.refusal(kServerFailure));
    ++lookups_;
    ares_query(channel_, query.name.c_str(), 1, query.type, on_answer, new Lookup(lookup));
  }

  static void on_answer(void* context, int /*status*/, int /*timeouts*/, unsigned char* bytes,
                        int size) {
    const std::unique_ptr<Lookup> lookup(static_cast<Lookup*>(context));
    --lookup->server->lookups_;
    const std::string_view answer(reinterpret_cast<char*>(bytes), bytes != nullptr ? size : 0);
    // Before the reply, since the connect comes straight after it.
    if (!answer.empty())
      lookup->server->names_->learn(lookup->rule_name, answered_addresses(answer));
    lookup->reply(lookup->query, lookup->query.adopt(answer));
  }

  bool open_channel() {
    if (channel_ != nullptr) return true;
    ares_options options{};
    options.sock_state_cb_data = this;
    options.sock_state_cb = [](void* context, ares_socket_t fd, int readable, int writable) {
      auto& upstream = static_cast<Server*>(context)->upstream_;
      upstream[fd] =
          static_cast<short>((readable != 0 ? POLLIN : 0) | (writable != 0 ? POLLOUT : 0));
      if (readable == 0 && writable == 0) upstream.erase(fd);
    };
    return ares_init_options(&channel_, &options, ARES_OPT_SOCK_STATE_CB) == ARES_SUCCESS;
  }

  std::shared_ptr<Oversight> oversight_;
  std::shared_ptr<AddressNames> names_;
  Resolver::Asker asker_;
  std::vector<std::string> free_names_;
  std::list<Held> held_;
  std::string excused_;
  std::chrono::steady_clock::time_point excused_until_;
  std::list<std::shared_ptr<Stream>> streams_;
  ares_channel channel_ = nullptr;
  std::map<int, short> upstream_;
  size_t lookups_ = 0;
};

}  // namespace

Resolver::Resolver(std::shared_ptr<Oversight> oversight, std::shared_ptr<AddressNames> names,
                   Asker asker, std::vector<std::string> free_names) {
  auto server = std::make_unique<Server>(std::move(oversight), std::move(names), std::move(asker),
                                         std::move(free_names));
  udp_ = Address::of(server->udp.get()).endpoint();
  tcp_ = Address::of(server->tcp.get()).endpoint();
  std::thread([server = std::move(server)] { server->run(); }).detach();
}

}  // namespace sandlock::broker
