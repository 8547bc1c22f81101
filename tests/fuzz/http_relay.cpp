// A whole connection through the proxy: the client's bytes, a line "====", and the server's.
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include "proxy/http/http1_reader.hpp"
#include "proxy/relay/http1.hpp"
#include "proxy/relay/http2.hpp"
#include "support/fuzz.hpp"

namespace {

using namespace sandlock;
using namespace sandlock::proxy;

constexpr std::string_view kValue = "made-up-value";
constexpr std::string_view kDivider = "\n====\n";
constexpr size_t kLongestInput = 80'000;  // a socket takes it without waiting

struct Peer {
  explicit Peer(int type) {
    std::array<int, 2> ends{};
    must(socketpair(AF_UNIX, type | SOCK_NONBLOCK, 0, ends.data()) == 0);
    ours = Fd(ends[0]);
    theirs = Fd(ends[1]);
  }

  [[nodiscard]] pollfd interest() const { return {has_closed ? -1 : ours.get(), POLLIN, 0}; }
  // Empty if nothing has come.
  std::string hear() {
    std::array<char, protocol::proxy::kLongestMessage> bytes;
    const ssize_t size = read(ours.get(), bytes.data(), bytes.size());
    has_closed = size == 0 || (size < 0 && errno != EAGAIN);
    return {bytes.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
  }
  void say(std::string_view bytes) const { send(ours.get(), bytes.data(), bytes.size(), 0); }

  Fd ours;
  Fd theirs;
  bool has_closed = false;
};

// Plays the client, the server and the judge.
struct Surroundings {
  void judge_one() {
    const auto query = protocol::proxy::decode<Query>(judge.hear());
    if (!query) return;
    const std::string refusal = query->fault + query->doubt;
    if (refusal.empty()) allowed.push_back(query->method + ' ' + query->exact_path);
    judge.say(protocol::proxy::encode(Ruling{
        .id = query->id, .refusal = refusal, .is_by_path = true, .swapped = 1, .masked = 1}));
  }

  // The server answers at the proxy's first silence, and both sides leave at its second.
  void play(std::string_view response) {
    for (int silences = 0; !client.has_closed || !server.has_closed;) {
      std::array events{client.interest(), server.interest(), judge.interest()};
      const timespec pause{0, 300'000};
      if (ppoll(events.data(), events.size(), &pause, nullptr) > 0) {
        to_client += client.hear();
        to_server += server.hear();
        judge_one();
      } else if (++silences == 1) {
        server.say(response);
      } else {
        leave();
      }
    }
    leave();
  }

  void leave() const {
    shutdown(client.ours.get(), SHUT_WR);
    shutdown(server.ours.get(), SHUT_WR);
  }

  Peer client{SOCK_STREAM};
  Peer server{SOCK_STREAM};
  Peer judge{SOCK_SEQPACKET};
  std::vector<std::string> allowed;
  std::string to_client;
  std::string to_server;
};

void relay(Surroundings& around, bool is_http2) try {
  static const Keyring keyring({.names = {"KEY"}, .placeholders = {"sandlock-stub"}}, kValue);
  Session session(std::move(around.client.theirs), std::move(around.server.theirs),
                  std::move(around.judge.theirs), keyring);
  session.route = {.host = "127.0.0.1", .port = 80, .is_private = true};
  is_http2 ? relay_http2(session, /*is_tls=*/false) : void(relay_http1(session));
} catch (const Malformed&) {       // NOLINT(bugprone-empty-catch): these end the connection
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
}

// What is judged is what is sent, and nothing else is.
void check_requests(std::string sent, const std::vector<std::string>& allowed) try {
  for (size_t index = 0; !sent.empty(); ++index) {
    Http1Reader reader(Http1Reader::Kind::Request);
    if (!reader.read_head(sent)) return;
    const Head& head = reader.head();
    must(allowed.at(index) == head.method + ' ' + head.target.substr(0, head.target.find('?')));
    if (asks_for_websocket(head)) return;
    reader.read_body(sent);
    if (!reader.is_done()) return;
  }
} catch (const Malformed& malformed) {
  must(malformed.status == kHeadTooLong);  // by the header that the proxy has added
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  must(signal(SIGPIPE, SIG_IGN) != SIG_ERR);
  const std::string_view input = as_text(data, std::min(size, kLongestInput));
  const std::string_view request = input.substr(0, input.find(kDivider));
  const bool is_http2 = request.starts_with(kHttp2Preface);

  Surroundings around;
  around.client.say(request);
  std::thread proxy([&] { relay(around, is_http2); });
  around.play(input.substr(std::min(input.size(), request.size() + kDivider.size())));
  proxy.join();

  if (is_http2) return 0;
  check_requests(around.to_server, around.allowed);
  // A frame's length may pass for a letter, so frames are the masker's to check.
  if (around.to_client.find(" 101 ") == std::string::npos) {
    must(around.to_client.find(kValue) == std::string::npos);
  }
  return 0;
}
