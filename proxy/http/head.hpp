// The head of a request or a response, whichever version of HTTP carried it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sandlock::proxy {

struct Field {
  std::string name;
  std::string value;

  // Without regard to case.
  [[nodiscard]] bool is(std::string_view other) const;
};

struct Head {
  std::string method;  // empty for a response
  std::string target;
  unsigned status = 0;
  std::string reason;
  bool is_http_1_0 = false;
  std::vector<Field> fields;

  [[nodiscard]] size_t count(std::string_view name) const;
  // The first such field's; empty if there is none.
  [[nodiscard]] std::string_view value(std::string_view name) const;
  // The items of all such fields, in lower case.
  [[nodiscard]] std::vector<std::string> list(std::string_view name) const;
  [[nodiscard]] bool lists(std::string_view name, std::string_view item) const;
  void erase(std::string_view name);
  // Leaves one such field.
  void set(std::string_view name, std::string text);

  [[nodiscard]] std::string as_http1() const;
};

// What the proxy itself answers.
struct LocalReply {
  unsigned status = 0;
  std::string message;

  [[nodiscard]] Head head() const;
  [[nodiscard]] std::string body() const;
};

inline constexpr unsigned kBadRequest = 400;
inline constexpr unsigned kForbidden = 403;
inline constexpr unsigned kTooSlow = 408;
inline constexpr unsigned kHeadTooLong = 431;
inline constexpr unsigned kBadGateway = 502;

}  // namespace sandlock::proxy
