#include "e2b/server/router.hpp"

#include "base/text.hpp"
#include "e2b/http/forward.hpp"
#include "e2b/http/rpc.hpp"
#include "e2b/http/secrets.hpp"
#include "policy/http_rules.hpp"

namespace sandlock::e2b {
namespace {

constexpr std::string_view kProcessCalls = "/process.Process/";
constexpr std::string_view kFileCalls = "/filesystem.Filesystem/";
// On E2B its own servers listen there. Here those are routes of ours.
constexpr std::uint16_t kEnvdPort = 49983;
constexpr std::uint16_t kInterpreterPort = 49999;
constexpr const char* kKeyHeader = "x-api-key";
constexpr const char* kTokenHeader = "x-access-token";
constexpr const char* kTrafficHeader = "e2b-traffic-access-token";

bool is_call(std::string_view path) {
  return path.starts_with(kProcessCalls) || path.starts_with(kFileCalls);
}

bool is_about_contexts(std::string_view path) {
  return path == "/contexts" || path.starts_with("/contexts/");
}

bool is_guest_route(std::string_view path) {
  return is_call(path) || is_about_contexts(path) || path == "/files" || path == "/execute" ||
         path == "/health";
}

[[noreturn]] void unauthenticated(const std::string& message) {
  throw Failure(Code::Unauthenticated, message);
}

// The user is a choice of account, and no credential.
void check_user(const Exchange& exchange) {
  constexpr std::string_view kBasic = "Basic ";
  const std::string header = exchange.header("authorization");
  const std::string pair =
      header.starts_with(kBasic) ? from_base64(header.substr(kBasic.size())) : "";
  for (const std::string& user : {pair.substr(0, pair.find(':')), exchange.query("username")}) {
    if (user.empty() || user == "user") continue;
    refuse(cat("cannot act as ", quote(user),
               ": sandlock is rootless, and the only user in a sandbox is 'user'"));
  }
}

void serve_guest(Exchange& exchange, Guest& guest) {
  const std::string& path = exchange.path();
  const bool post = exchange.method() == "POST";
  check_user(exchange);
  exchange.give_up_after(guest.gone_fd());
  if (path == "/health") {
    exchange.respond(204);
  } else if (is_about_contexts(path)) {
    serve_contexts(exchange, guest);
  } else if (path == "/files" && post) {
    serve_upload(exchange, guest);
  } else if (path == "/files" && exchange.method() == "GET") {
    serve_download(exchange, guest);
  } else if (!post) {
    refuse("this route does not take " + quote(exchange.method()));
  } else if (path == "/execute") {
    serve_execute(exchange, guest);
  } else if (path.starts_with(kProcessCalls)) {
    serve_process(exchange, guest, path.substr(kProcessCalls.size()));
  } else {
    serve_filesystem(exchange, guest, path.substr(kFileCalls.size()));
  }
}

bool shows_token(const Exchange& exchange, const Identity& identity) {
  // The SDKs send no other with these. It cannot run code.
  if (is_about_contexts(exchange.path()) &&
      same_secret(exchange.header(kTrafficHeader), identity.traffic_token)) {
    return true;
  }
  return same_secret(exchange.header(kTokenHeader), identity.token);
}

std::string masked_host(std::string mask, std::uint16_t port) {
  constexpr std::string_view kPort = "${PORT}";
  for (size_t at = mask.find(kPort); at != std::string::npos; at = mask.find(kPort)) {
    mask.replace(at, kPort.size(), cat(port));
  }
  return mask;
}

// The SDKs name a port in two headers where they cannot put it into the host's name.
SandboxPort read_port_headers(const Exchange& exchange) {
  const std::string text = exchange.header("e2b-sandbox-port");
  const auto port = text.empty() ? kEnvdPort : to_number<std::uint16_t>(text);
  if (port.value_or(0) == 0) refuse("E2b-Sandbox-Port must be a port from 1 to 65535");
  return {exchange.header("e2b-sandbox-id"), port.value_or(0)};
}

}  // namespace

// A signed URL names no sandbox, so each one's token is tried.
std::shared_ptr<Lease> Router::signing_lease(const Exchange& exchange) const {
  const SignedAccess access{exchange.query("path"), exchange.method() == "GET" ? "read" : "write",
                            exchange.query("username"), exchange.query("signature_expiration")};
  const std::string signature = exchange.query("signature");
  for (const auto& lease : fleet_.all()) {
    if (!same_secret(signature, access.signature(lease->identity.token))) continue;
    const auto now = std::chrono::floor<std::chrono::seconds>(time_now().time_since_epoch());
    if (!access.expiry.empty() && to_number<std::int64_t>(access.expiry) < now.count()) {
      unauthenticated("signature is already expired");
    }
    return lease;
  }
  unauthenticated("the signature is wrong, or its sandbox has ended");
}

// Some versions of the SDKs send only a token.
std::shared_ptr<Lease> Router::named_lease(const Exchange& exchange, const std::string& id) const {
  std::string token = exchange.header(kTokenHeader);
  if (token.empty()) token = exchange.header(kTrafficHeader);
  if (id.empty() && token.empty()) unauthenticated("the request has no E2b-Sandbox-Id header");
  auto lease = id.empty() ? fleet_.find_by_token(token) : fleet_.find(id);
  if (!lease) throw sandbox_gone();
  return lease;
}

void Router::to_guest(Visit& visit, const std::string& id) const {
  Exchange& exchange = visit.exchange;
  const bool is_signed = exchange.header(kTokenHeader).empty() && exchange.path() == "/files" &&
                         !exchange.query("signature").empty();
  const auto lease = is_signed ? signing_lease(exchange) : named_lease(exchange, id);
  visit.logged.id = lease->identity.id;
  if (!is_signed && !shows_token(exchange, lease->identity)) {
    if (exchange.path() != "/health") unauthenticated("the access token is missing or wrong");
    if (!lease->running()) throw sandbox_gone();
    return exchange.respond(204);
  }
  visit.vouch();
  const auto guest = lease->for_traffic();
  try {
    serve_guest(exchange, *guest);
  } catch (const SandboxError&) {
    guest->rethrow();
  }
}

void Router::to_port(Visit& visit, const SandboxPort& target) const {
  Exchange& exchange = visit.exchange;
  visit.logged.port = target.port;
  const auto lease = named_lease(exchange, target.id);
  visit.logged.id = lease->identity.id;
  const Order order = lease->standing().order;
  // Without the token, anyone who was given a page's address could take every connection.
  if (same_secret(exchange.header(kTrafficHeader), lease->identity.traffic_token)) {
    visit.vouch();
  } else if (!order.is_public) {
    throw Failure(Code::PermissionDenied,
                  "this sandbox's ports need its token in the header e2b-traffic-access-token");
  }
  const auto guest = lease->for_traffic();
  Forwarding how{{{"x-forwarded-proto", std::string(site_.scheme())}}, guest->gone_fd()};
  if (!order.host_mask.empty()) {
    how.replaced["host"] = masked_host(order.host_mask, target.port);
    how.replaced["x-forwarded-host"] = exchange.header("host");
  }
  // An application may have keys of its own under these names.
  how.replaced[kTrafficHeader] = "";
  if (exchange.header(kKeyHeader).find(key_) != std::string::npos) how.replaced[kKeyHeader] = "";
  for (const auto& [name, value] : exchange.fields()) {
    if (lower(name) == kTokenHeader && fleet_.find_by_token(value)) how.replaced[kTokenHeader] = "";
  }
  try {
    Fd server = guest->dial(target.port);
    if (!server) {
      throw Failure(Code::Gone, cat("nothing listens on port ", target.port, " of the sandbox"));
    }
    exchange.give_up_after(guest->gone_fd());
    forward(exchange, std::move(server), how);
  } catch (const SandboxError&) {
    guest->rethrow();
  }
}

void Router::to_control(Visit& visit) {
  Exchange& exchange = visit.exchange;
  if (!same_secret(exchange.header(kKeyHeader), key_)) {
    unauthenticated("the API key is missing or wrong; use the one that `sandlock serve` printed");
  }
  visit.vouch();
  serve_control({exchange, fleet_, site_, replays_});
}

void Router::route(Visit& visit) {
  Exchange& exchange = visit.exchange;
  exchange.read_header();
  const auto by_name = site_.read_host(exchange.header("host"));
  const SandboxPort target = by_name ? *by_name : read_port_headers(exchange);
  if (target.port != kEnvdPort && target.port != kInterpreterPort) return to_port(visit, target);
  if (const auto page = HostPort::of_url(exchange.header("origin"));
      page && sandbox_port_of(page->host) && exchange.path() != "/files") {
    throw Failure(Code::PermissionDenied,
                  "a page that a sandbox serves cannot use the server's API");
  }
  if (exchange.path() == "/health" && target.id.empty() && exchange.header(kTokenHeader).empty()) {
    return exchange.respond(200, Object().text("status", "ok").str());
  }
  if (is_guest_route(exchange.path())) return to_guest(visit, target.id);
  // Some versions of the SDKs name a sandbox in their requests to the control plane too.
  if (by_name || (!target.id.empty() && exchange.header(kKeyHeader).empty())) {
    unsupported(cat("the sandbox's route ", quote(exchange.path())));
  }
  to_control(visit);
}

void Router::answer(Visit& visit) {
  Exchange& exchange = visit.exchange;
  try {
    route(visit);
  } catch (const Hangup&) {
    throw;
  } catch (const std::exception&) {
    // Only a dropped connection tells the client that a response is incomplete.
    if (exchange.begun()) throw;
    const Failure failure = current_failure();
    if (is_call(exchange.path()) && visit.logged.port == 0) {
      fail_call(exchange, failure);
    } else {
      exchange.respond(failure.http_status(), failure.rest_json());
    }
  }
}

void Router::handle(Exchange& exchange, const std::function<void()>& vouch) {
  const Deadline began = Clock::now();
  Visit visit{exchange, vouch};
  try {
    answer(visit);
  } catch (const std::exception&) {
    log_.add(exchange, visit.logged, Clock::now() - began);
    throw;
  }
  log_.add(exchange, visit.logged, Clock::now() - began);
}

}  // namespace sandlock::e2b
