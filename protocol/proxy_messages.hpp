// What the supervisor and sandlock-proxy say to each other; see docs/architecture.md.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace sandlock::protocol::proxy {

inline constexpr std::uint64_t kVersion = 1;
inline constexpr int kControlFd = 3;
inline constexpr size_t kLongestMessage = 64U << 10U;
inline constexpr size_t kMostConnections = 512;

// The first message brings files: this, the values, an empty one for Ready, and any --http-ca and
// --http-key.
struct Setup {
  std::uint64_t version = kVersion;
  std::vector<std::string> trust_paths;  // files and folders of certificates
  std::vector<std::string> names;        // these two are in the order of the values
  std::vector<std::string> placeholders;
  std::vector<std::string> auth_rules;

  auto fields() { return std::tie(version, trust_paths, names, placeholders, auth_rules); }
};

// The answer, once the proxy is confined. Any other text is an error.
inline constexpr std::string_view kReadyWord = "ready";

struct Ready {
  std::string authority;  // PEM
  std::string bundle;     // PEM: the authority, and all that the caller trusts
  std::string java_store;

  auto fields() { return std::tie(authority, bundle, java_store); }
};

// It comes with three sockets: to the client, to the server, and to the judge.
struct Handover {
  std::string address;
  std::uint16_t port = 0;
  bool is_gateway = false;  // the server is the user's own proxy

  auto fields() { return std::tie(address, port, is_gateway); }
};

// To the judge, for each request.
struct Query {
  std::uint32_t id = 0;
  std::string method;
  std::string host;
  std::uint16_t port = 0;
  std::string exact_path;
  std::string loose_path;
  std::string fault;          // why it can never be sent
  std::string doubt;          // why HTTP rules cannot judge it
  std::uint64_t carried = 0;  // the values whose placeholders it holds
  bool is_private = false;    // it would go over TLS, or to loopback

  auto fields() {
    return std::tie(id, method, host, port, exact_path, loose_path, fault, doubt, carried,
                    is_private);
  }
};

struct Ruling {
  std::uint32_t id = 0;
  std::string refusal;        // empty if it is allowed
  bool inspects = false;      // for CONNECT: each request in the tunnel must be judged
  bool is_by_path = false;    // so the path must be sent as it was judged
  std::uint64_t swapped = 0;  // see rules::Entitlement
  std::uint64_t masked = 0;
  std::uint32_t auth = 0;  // counted from 1

  auto fields() { return std::tie(id, refusal, inspects, is_by_path, swapped, masked, auth); }
};

void put_field(std::string& bytes, std::uint64_t number);
void put_field(std::string& bytes, const std::string& text);
void put_field(std::string& bytes, const std::vector<std::string>& texts);
// These are false if the bytes run out.
bool take_field(std::string_view& bytes, std::uint64_t& number);
bool take_field(std::string_view& bytes, std::string& text);
bool take_field(std::string_view& bytes, std::vector<std::string>& texts);

template <std::unsigned_integral Narrow>
bool take_field(std::string_view& bytes, Narrow& number) {
  std::uint64_t wide = 0;
  const bool is_there = take_field(bytes, wide);
  number = static_cast<Narrow>(wide);
  return is_there && number == wide;
}

template <class Message>
std::string encode(Message message) {
  std::string bytes;
  std::apply([&](const auto&... field) { (put_field(bytes, field), ...); }, message.fields());
  return bytes;
}

template <class Message>
std::optional<Message> decode(std::string_view bytes) {
  Message message;
  const auto take_all = [&](auto&... field) { return (take_field(bytes, field) && ...); };
  if (!std::apply(take_all, message.fields()) || !bytes.empty()) return std::nullopt;
  return message;
}

}  // namespace sandlock::protocol::proxy
