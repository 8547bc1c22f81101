// What a request asks of a sandbox. The readers throw a Failure.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "e2b/wire/json.hpp"

namespace sandlock::e2b {

// A header that is added, outside the sandbox, to its requests to one host.
struct HeaderRule {
  std::string host;
  std::string name;
  std::string value;

  bool operator==(const HeaderRule&) const = default;
};

// E2B's options on what may go out.
struct Egress {
  bool internet = true;
  std::vector<std::string> allow;
  std::vector<std::string> deny;
  std::vector<HeaderRule> headers;

  bool operator==(const Egress&) const = default;
};

// No more than the server's policy gives, if unset.
struct Size {
  std::optional<std::int64_t> mebibytes;
  std::optional<std::int64_t> cores;
};

using Retention = std::optional<std::chrono::seconds>;  // for good, if unset

struct Order {
  std::string template_name = "base";
  TextMap metadata;
  TextMap variables;
  Egress egress;
  Size size;
  bool is_public = true;  // its ports need no token
  std::string host_mask;  // the Host that they see
  bool auto_pause = false;
  bool auto_pause_keeps_processes = true;
  bool auto_resume = false;
  Retention retention;
};

Order read_order(const Fields& request);
// As `read_order` takes it, the headers' values included.
Object write_order(const Order& order);
// The `network` of an order, as a client may be shown it.
Object show_network(const Order& order);

Egress read_network_update(const Fields& request);
Size read_size(const Fields& request);
Retention read_retention(const Fields& request);
// In seconds.
std::chrono::seconds read_lifetime(const Fields& request, const char* key = "timeout");
// Throws unless each name and value can be in an environment.
TextMap checked_variables(TextMap variables);
// A field that we do not know may be a restriction, so it is not ignored.
void require_known(const Fields& fields, std::initializer_list<std::string_view> known);

}  // namespace sandlock::e2b
