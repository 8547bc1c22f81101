#include "puller/fetch/http_client.hpp"

#include <ares.h>
#include <netinet/in.h>
#include <sys/select.h>

#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "base/path.hpp"
#include "plan/trust_plan.hpp"
#include "proxy/http/http1_reader.hpp"
#include "proxy/secrets/base64.hpp"
#include "proxy/tls/link.hpp"
#include "proxy/tls/trust.hpp"

namespace sandlock::puller {
namespace {

using proxy::Http1Reader;
using proxy::Link;

constexpr auto kLongestSilence = std::chrono::seconds(60);

// The C library's resolver cannot be linked statically either.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
std::vector<sockaddr_storage> look_up(const std::string& host) {
  std::vector<sockaddr_storage> found;
  ares_channel channel = nullptr;
  if (ares_init(&channel) != ARES_SUCCESS) throw SandboxError("cannot start to resolve names");
  const ares_addrinfo_hints hints{.ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
  const auto on_answer = [](void* list, int /*status*/, int /*timeouts*/, ares_addrinfo* answer) {
    if (answer == nullptr) return;
    for (const auto* node = answer->nodes; node != nullptr; node = node->ai_next) {
      std::memcpy(&static_cast<std::vector<sockaddr_storage>*>(list)->emplace_back(), node->ai_addr,
                  node->ai_addrlen);
    }
    ares_freeaddrinfo(answer);
  };
  ares_getaddrinfo(channel, host.c_str(), nullptr, &hints, on_answer, &found);
  for (;;) {
    fd_set readable{};
    fd_set writable{};
    const int count = ares_fds(channel, &readable, &writable);
    if (count == 0) break;
    timeval wait{};
    select(count, &readable, &writable, nullptr, ares_timeout(channel, nullptr, &wait));
    ares_process(channel, &readable, &writable);
  }
  ares_destroy(channel);
  return found;
}
#pragma GCC diagnostic pop

Link dial(const Url& url) {
  // That name is never put to a name server, since it is trusted with plain HTTP.
  const bool is_localhost = url.host == "localhost";
  std::vector<sockaddr_storage> addresses = look_up(is_localhost ? "127.0.0.1" : url.host);
  if (is_localhost) std::ranges::copy(look_up("::1"), std::back_inserter(addresses));
  if (addresses.empty()) throw SandboxError(cat("the name ", quote(url.host), " does not resolve"));
  std::string failure;
  for (sockaddr_storage& address : addresses) {
    static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
    reinterpret_cast<sockaddr_in&>(address).sin_port = htons(url.port);
    Link link(Fd(socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)));
    const bool has_begun =
        connect(link.socket(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 ||
        errno == EINPROGRESS;
    const std::string why = has_begun ? link.await_connection() : describe_errno(errno);
    if (why.empty()) return link;
    if (failure.empty()) failure = why;
  }
  throw PassingFailure(cat("cannot reach ", url.host_and_port(), ": ", failure));
}

std::optional<Url> gateway_for(const Url& url) {
  const auto either = [](const char* small, const char* large) {
    return environment(small).value_or(environment(large).value_or(""));
  };
  const std::string gateway = either("https_proxy", "HTTPS_PROXY");
  if (gateway.empty() || url.is_loopback()) return std::nullopt;
  const std::string direct = lower(either("no_proxy", "NO_PROXY"));
  for (std::string_view entry : split(direct, ',')) {
    entry = trim(entry);
    entry.remove_prefix(std::min(entry.find_first_not_of("*."), entry.size()));
    if (direct == "*" || entry == url.host || entry == url.host_and_port() ||
        (!entry.empty() && url.host.ends_with(cat('.', entry)))) {
      return std::nullopt;
    }
  }
  auto parsed =
      Url::parse(gateway.find("://") == std::string::npos ? "http://" + gateway : gateway);
  if (!parsed || parsed->is_secure) throw SandboxError("HTTPS_PROXY must be an http:// URL");
  return parsed;
}

void await_more(Link& link) {
  if (link.has_ended()) throw PassingFailure("the connection was closed too early");
  while (!link.pump()) {
    pollfd interest = link.interest();
    if (!proxy::await_events({&interest, 1}, proxy::Clock::now() + kLongestSilence)) {
      throw PassingFailure("the server has gone silent");
    }
    link.wake();
  }
}

void open_tunnel(Link& link, const Url& gateway, const Url& url) {
  proxy::Head head{.method = "CONNECT", .target = url.host_and_port()};
  head.set("Host", head.target);
  if (!gateway.login.empty()) {
    head.set("Proxy-Authorization", "Basic " + proxy::to_base64(gateway.login));
  }
  link.output = head.as_http1();
  Http1Reader reader(Http1Reader::Kind::ResponseWithoutBody);
  while (!reader.read_head(link.input)) await_more(link);
  if (reader.head().status / 100 != 2 || !link.input.empty()) {
    throw SandboxError(cat("the proxy in HTTPS_PROXY answers ", reader.head().status));
  }
}

}  // namespace

HttpClient::HttpClient(const std::string& registry) {
  std::vector<std::string> paths = plan::callers_trust();
  paths.push_back("/etc/docker/certs.d/" + registry);
  tls_.reset(SSL_CTX_new(TLS_client_method()));
  proxy::require_ssl(tls_ != nullptr, "set up TLS");
  SSL_CTX_set_min_proto_version(tls_.get(), TLS1_2_VERSION);
  SSL_CTX_set_mode(tls_.get(), SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  proxy::trust_only(tls_.get(), proxy::read_certificates(paths));
}

void HttpClient::request(const Url& url, const std::vector<proxy::Field>& fields,
                         std::string_view body,
                         const std::function<Sink(const proxy::Head&)>& on_head) try {
  const std::optional<Url> gateway = gateway_for(url);
  Link link = dial(gateway.value_or(url));
  if (gateway) open_tunnel(link, *gateway, url);
  if (url.is_secure) {
    proxy::Ssl ssl(SSL_new(tls_.get()));
    SSL* const raw = ssl.get();
    proxy::require_ssl(ssl && proxy::expect_host(raw, url.host), "set up TLS");
    SSL_set_connect_state(raw);
    if (const std::string why = link.start_tls(std::move(ssl)); !why.empty()) {
      const std::string message = cat(url.host_and_port(), ": ", why);
      if (SSL_get_verify_result(raw) != X509_V_OK) throw SandboxError(message);
      throw NoTls(message + "; only a registry on loopback may use plain HTTP");
    }
  }
  proxy::Head head{.method = body.empty() ? "GET" : "POST", .target = url.target};
  head.fields = {{"Host", url.authority()}, {"User-Agent", "sandlock"}, {"Connection", "close"}};
  head.fields.insert(head.fields.end(), fields.begin(), fields.end());
  if (!body.empty()) head.set("Content-Length", cat(body.size()));
  link.output = cat(head.as_http1(), body);

  Http1Reader reader(Http1Reader::Kind::Response);
  while (!reader.read_head(link.input)) await_more(link);
  const Sink sink = on_head(reader.head());
  while (sink && !reader.is_done()) {
    const size_t unread = link.input.size();
    sink(reader.read_body(link.input));
    if (reader.is_done() || link.input.size() != unread) continue;
    if (link.has_ended() && reader.ends_with_connection()) return;
    await_more(link);
  }
} catch (const proxy::Malformed& fault) {
  throw SandboxError(cat(url.host_and_port(), " does not answer in HTTP: ", fault.why));
}

}  // namespace sandlock::puller
