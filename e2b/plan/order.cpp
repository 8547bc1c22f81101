#include "e2b/plan/order.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "e2b/wire/failure.hpp"
#include "policy/http_rules.hpp"

namespace sandlock::e2b {
namespace {

constexpr std::int64_t kDefaultLifetime = 300;
constexpr std::int64_t kYear = 365LL * 24 * 3600;
constexpr std::int64_t kMostMebibytes = 1LL << 30U;
constexpr std::int64_t kMostCores = 4096;

bool is_printable(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; });
}

// No error here shows a value.
std::vector<HeaderRule> read_header_rules(const Fields& rules) {
  std::vector<HeaderRule> headers;
  for (const std::string& host : rules.keys_in_use()) {
    if (const auto place = HostPort::parse(host); !place || place->host == "*") {
      refuse(cat("the rules name ", quote(host), ", which is not one host or *.domain"));
    }
    TextMap values;
    for (const Fields& rule : rules.objects(host.c_str())) {
      require_known(rule, {"transform"});
      require_known(rule.object("transform"), {"headers"});
      for (const auto& [name, value] : rule.object("transform").text_map("headers")) {
        values[lower(name)] = value;
      }
    }
    if (values.size() > 1) unsupported(cat("more than one header in the rules for ", quote(host)));
    for (const auto& [name, value] : values) {
      if (!is_http_token(name) || value.empty() || !is_printable(value)) {
        refuse(cat("a header for ", quote(host), " needs a plain name, and one line of ASCII"));
      }
      if (is_override_header(name)) {
        refuse(cat("the header ", quote(name), " could change what a request means"));
      }
      if (value.find("${e2b.") != std::string::npos) unsupported("${e2b...} in a header's value");
      headers.push_back({host, name, value});
    }
  }
  return headers;
}

Egress read_egress(const Fields& request, const Fields& network) {
  return {request.flag("allow_internet_access").value_or(true), network.texts("allowOut"),
          network.texts("denyOut"), read_header_rules(network.object("rules"))};
}

Object write_network(const Order& order, bool with_values) {
  Object rules;
  for (const auto& [host, name, value] : order.egress.headers) {
    Object rule;
    if (with_values) rule.object("transform", Object().text_map("headers", {{name, value}}));
    rules.raw(host, cat('[', rule.str(), ']'));
  }
  Object network;
  network.flag("allowPublicTraffic", order.is_public)
      .texts("allowOut", order.egress.allow)
      .texts("denyOut", order.egress.deny)
      .object("rules", rules);
  if (!order.host_mask.empty()) network.text("maskRequestHost", order.host_mask);
  return network;
}

}  // namespace

void require_known(const Fields& fields, std::initializer_list<std::string_view> known) {
  for (const std::string& key : fields.keys_in_use()) {
    if (std::ranges::find(known, key) == known.end()) unsupported("the option " + quote(key));
  }
}

std::chrono::seconds read_lifetime(const Fields& request, const char* key) {
  return std::chrono::seconds(request.number(key, 0, kYear).value_or(kDefaultLifetime));
}

Retention read_retention(const Fields& request) {
  return Retention(request.number("pausedRetentionSeconds", 1, 100 * kYear));
}

Size read_size(const Fields& request) {
  return {request.number("memoryMB", 1, kMostMebibytes), request.number("cpuCount", 1, kMostCores)};
}

TextMap checked_variables(TextMap variables) {
  for (const auto& [name, value] : variables) {
    if (name.empty() || name.find('=') != std::string::npos ||
        (name + value).find('\0') != std::string::npos) {
      refuse("a variable's name is empty or holds '=', or a variable holds a NUL byte");
    }
  }
  return variables;
}

Egress read_network_update(const Fields& request) {
  require_known(request, {"allowOut", "denyOut", "rules", "allow_internet_access"});
  return read_egress(request, request);
}

Order read_order(const Fields& request) {
  const Fields network = request.object("network");
  // `secure` always holds.
  require_known(request, {"templateID", "timeout", "metadata", "envVars", "secure",
                          "allow_internet_access", "network", "cpuCount", "memoryMB", "autoPause",
                          "autoPauseMemory", "autoResume", "pausedRetentionSeconds"});
  require_known(network, {"allowOut", "denyOut", "rules", "allowPublicTraffic", "maskRequestHost",
                          "exposeLocalhostPorts"});
  if (network.flag("exposeLocalhostPorts") == false) unsupported("'exposeLocalhostPorts': false");
  Order order{.metadata = request.text_map("metadata"),
              .variables = checked_variables(request.text_map("envVars")),
              .egress = read_egress(request, network),
              .size = read_size(request),
              .is_public = network.flag("allowPublicTraffic").value_or(true),
              .host_mask = network.text("maskRequestHost"),
              .auto_pause = request.flag("autoPause").value_or(false),
              .auto_pause_keeps_processes = request.flag("autoPauseMemory").value_or(true),
              .auto_resume = request.object("autoResume").flag("enabled").value_or(false),
              .retention = read_retention(request)};
  if (request.has("templateID")) order.template_name = request.text("templateID");
  if (!is_printable(order.host_mask)) refuse("'maskRequestHost' must be one line of ASCII");
  return order;
}

Object write_order(const Order& order) {
  Object request;
  request.text("templateID", order.template_name)
      .text_map("metadata", order.metadata)
      .text_map("envVars", order.variables)
      .flag("allow_internet_access", order.egress.internet)
      .object("network", write_network(order, /*with_values=*/true))
      .flag("autoPause", order.auto_pause)
      .flag("autoPauseMemory", order.auto_pause_keeps_processes)
      .object("autoResume", Object().flag("enabled", order.auto_resume));
  if (order.size.mebibytes) request.number("memoryMB", *order.size.mebibytes);
  if (order.size.cores) request.number("cpuCount", *order.size.cores);
  if (order.retention) request.number("pausedRetentionSeconds", order.retention->count());
  return request;
}

Object show_network(const Order& order) {
  return write_network(order, /*with_values=*/false);
}

}  // namespace sandlock::e2b
