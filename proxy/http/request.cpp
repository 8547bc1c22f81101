#include "proxy/http/request.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "policy/http_rules.hpp"
#include "proxy/http/limits.hpp"
#include "sandlock/error.hpp"

namespace sandlock::proxy {
namespace {

constexpr size_t kLongestMethod = 32;

struct Target {
  std::string_view origin;  // "http://host", if it is in the absolute form
  std::string_view path;
  std::string_view query;  // with its '?'
};

Target split_target(std::string_view text) {
  Target target;
  const size_t mark = text.starts_with('/') ? text.npos : text.find("://");
  if (mark != text.npos) target.origin = text.substr(0, text.find_first_of("/?", mark + 3));
  text.remove_prefix(target.origin.size());
  target.path = text.substr(0, text.find('?'));
  target.query = text.substr(target.path.size());
  if (target.path.empty()) target.path = "/";
  return target;
}

bool has_body(const Head& request) {
  const std::string_view length = request.value("Content-Length");
  return request.count("Transfer-Encoding") > 0 || (!length.empty() && length != "0");
}

// Each of these throws PolicyError with the reason.

void find_destination(const Head& request, const Route& route, Query& query) {
  const Target target = split_target(request.target);
  const bool is_tunnel = request.method == "CONNECT";
  if (is_tunnel && !route.is_gateway) throw PolicyError("this server is not the caller's proxy");
  if (is_tunnel && has_body(request)) throw PolicyError("its body would enter the tunnel unread");
  if (request.count("Host") != 1 && !(request.count("Host") == 0 && request.is_http_1_0)) {
    throw PolicyError("it does not have exactly one Host");
  }
  std::vector<std::optional<HostPort>> names;
  if (is_tunnel) {
    names.push_back(HostPort::parse(request.target));
  } else if (!target.origin.empty()) {
    if (target.origin.find_first_of("@#") != std::string_view::npos) {
      throw PolicyError("its URL hides the host");
    }
    names.push_back(HostPort::of_url(target.origin));
  } else if (route.is_gateway || (!target.path.starts_with('/') && request.target != "*")) {
    throw PolicyError("its target is not a URL");
  }
  if (request.count("Host") == 1) names.push_back(HostPort::parse(request.value("Host")));

  for (const std::optional<HostPort>& name : names) {
    if (!name || name->host.starts_with('*')) throw PolicyError("its host is not a valid name");
    if (&name == names.data()) {
      query.host = name->host;
      if (route.is_gateway) query.port = name->port.value_or(kHttpsPort);
    }
    if (!name->covers(query.host, query.port) || (route.is_named && query.host != route.host)) {
      throw PolicyError(
          cat("its Host is not where its connection leads, which is ",
              HostPort{route.is_gateway ? query.host : route.host, query.port}.text()));
    }
  }
}

void require_plain_meaning(const Head& request) {
  if (std::ranges::any_of(request.method, [](char one) { return one >= 'a' && one <= 'z'; })) {
    throw PolicyError("its method is not in capitals");
  }
  // A server that ignores the body would take it for another request.
  if (takes_no_body(request) && has_body(request)) {
    throw PolicyError("it has a body, though its method takes none");
  }
  for (const Field& field : request.fields) {
    std::string name = lower(field.name);
    std::ranges::replace(name, '_', '-');
    const bool frames = name == "content-length" || name == "transfer-encoding";
    if (is_override_header(name) || (frames && !field.is(name))) {
      throw PolicyError(cat("its ", name, " header could change what it means"));
    }
  }
  const std::string query = percent_decode(split_target(request.target).query);
  if (query.starts_with("?_method=") || query.find("&_method=") != std::string::npos) {
    throw PolicyError("its _method parameter could change what it means");
  }
}

// Only what a connection needs stays, so that no server strips a header or switches protocols.
void conform_connection(Head& request) {
  const bool is_websocket = asks_for_websocket(request);
  const bool closes = request.lists("Connection", "close");
  if (is_websocket) {
    request.set("Connection", "Upgrade");
    return request.set("Upgrade", "websocket");
  }
  request.erase("Upgrade");
  request.erase("HTTP2-Settings");
  if (closes || request.lists("Connection", "keep-alive")) {
    request.set("Connection", closes ? "close" : "keep-alive");
  } else {
    request.erase("Connection");
  }
}

}  // namespace

bool asks_for_websocket(const Head& request) {
  return request.method == "GET" && request.lists("Connection", "upgrade") &&
         request.lists("Upgrade", "websocket");
}

Query describe_request(const Head& request, const Route& route) {
  Query query{.method = request.method.substr(0, kLongestMethod),
              .host = route.host,
              .port = route.port,
              .is_private = route.is_private};
  const std::string_view path = split_target(request.target).path;
  try {
    if (query.method != request.method) throw PolicyError("its method is too long");
    find_destination(request, route, query);
  } catch (const PolicyError& error) {
    query.fault = error.what();
  }
  if (request.method == "CONNECT") return query;
  try {
    query.exact_path = path.substr(0, kLongestPath);  // to be shown, if it has no other reading
    if (path.size() > kLongestPath) {
      throw PolicyError(cat("its path is longer than ", kLongestPath, " bytes"));
    }
    HttpPath readings = HttpPath::parse(path);
    query.exact_path = std::move(readings.exact);
    query.loose_path = std::move(readings.loose);
    require_plain_meaning(request);
  } catch (const PolicyError& error) {
    query.doubt = error.what();
  }
  return query;
}

void conform_request(Head& request, const Route& route, const Query& query, const Ruling& ruling) {
  conform_connection(request);
  if (request.method == "CONNECT") return;
  const Target target = split_target(request.target);
  if (request.count("Host") == 0) request.set("Host", HostPort{query.host, query.port}.text());
  request.target = cat(route.is_gateway ? target.origin : "",
                       ruling.is_by_path ? query.exact_path : target.path, target.query);
}

}  // namespace sandlock::proxy
