#include "base/text.hpp"
#include "e2b/http/rpc.hpp"
#include "e2b/server/routes.hpp"
#include "e2b/server/secrets.hpp"

namespace sandlock::e2b {
namespace {

constexpr std::string_view kProcessCalls = "/process.Process/";
constexpr std::string_view kFileCalls = "/filesystem.Filesystem/";
constexpr std::string_view kEnvdPort = "49983";

bool is_call(std::string_view path) {
  return path.starts_with(kProcessCalls) || path.starts_with(kFileCalls);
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
  if (path == "/files" && post) {
    serve_upload(exchange, guest);
  } else if (path == "/files" && exchange.method() == "GET") {
    serve_download(exchange, guest);
  } else if (!post) {
    refuse("this route does not take " + quote(exchange.method()));
  } else if (path.starts_with(kProcessCalls)) {
    serve_process(exchange, guest, path.substr(kProcessCalls.size()));
  } else {
    serve_filesystem(exchange, guest, path.substr(kFileCalls.size()));
  }
}

}  // namespace

// A web page can point its own name at 127.0.0.1, but its requests then carry that name. Any port
// is taken, so that a forwarded one works.
void Router::check_host(const Exchange& exchange) const {
  const std::string host = lower(exchange.header("host"));
  const auto parts = split(host, ':');
  const bool local = parts[0] == "127.0.0.1" || parts[0] == "localhost";
  if (!local || parts.size() > 2 || (parts.size() == 2 && !to_number<std::uint16_t>(parts[1]))) {
    throw Failure(Code::PermissionDenied, cat("the Host header must be 127.0.0.1:", port_));
  }
}

std::shared_ptr<Guest> Router::named_guest(const Exchange& exchange) const {
  const std::string port = exchange.header("e2b-sandbox-port");
  if (!port.empty() && port != kEnvdPort) {
    throw Failure(Code::Unimplemented, "a sandbox's own ports are not forwarded");
  }
  const std::string id = exchange.header("e2b-sandbox-id");
  if (id.empty()) unauthenticated("the request has no E2b-Sandbox-Id header");
  auto guest = fleet_.find(id);
  if (!guest) throw sandbox_gone();
  return guest;
}

// A signed URL names no sandbox, so each one's token is tried.
std::shared_ptr<Guest> Router::signing_guest(const Exchange& exchange) const {
  const SignedAccess access{exchange.query("path"), exchange.method() == "GET" ? "read" : "write",
                            exchange.query("username"), exchange.query("signature_expiration")};
  const std::string signature = exchange.query("signature");
  for (const auto& guest : fleet_.all()) {
    if (!same_secret(signature, access.signature(guest->token()))) continue;
    const auto now = std::chrono::floor<std::chrono::seconds>(time_now().time_since_epoch());
    if (!access.expiry.empty() && to_number<std::int64_t>(access.expiry) < now.count()) {
      unauthenticated("signature is already expired");
    }
    return guest;
  }
  unauthenticated("the signature is wrong, or its sandbox has ended");
}

std::shared_ptr<Guest> Router::authorized_guest(const Exchange& exchange) const {
  const std::string token = exchange.header("x-access-token");
  if (token.empty() && exchange.path() == "/files" && !exchange.query("signature").empty()) {
    return signing_guest(exchange);
  }
  auto guest = named_guest(exchange);
  if (!same_secret(token, guest->token())) unauthenticated("the access token is missing or wrong");
  return guest;
}

void Router::route(Exchange& exchange, const std::function<void()>& vouch) const {
  exchange.read_header();
  check_host(exchange);
  if (exchange.path() == "/health") {
    static_cast<void>(named_guest(exchange));
    exchange.respond(204);
  } else if (exchange.path() == "/files" || is_call(exchange.path())) {
    const auto guest = authorized_guest(exchange);
    vouch();
    try {
      serve_guest(exchange, *guest);
    } catch (const SandboxError&) {
      guest->rethrow();
    }
  } else {
    if (!same_secret(exchange.header("x-api-key"), key_)) {
      unauthenticated("the API key is missing or wrong; use the one that `sandlock serve` printed");
    }
    vouch();
    serve_control(exchange, fleet_);
  }
}

void Router::operator()(Exchange& exchange, const std::function<void()>& vouch) const {
  try {
    route(exchange, vouch);
  } catch (const Hangup&) {
    throw;
  } catch (const std::exception&) {
    // Only a dropped connection tells the client that a response is incomplete.
    if (exchange.begun()) throw;
    const Failure failure = current_failure();
    if (is_call(exchange.path())) {
      fail_call(exchange, failure);
    } else {
      exchange.respond(failure.http_status(), failure.rest_json());
    }
  }
}

}  // namespace sandlock::e2b
