#include "e2b/server/site.hpp"

#include <ifaddrs.h>
#include <netinet/in.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "e2b/fleet/fleet.hpp"
#include "policy/http_rules.hpp"

namespace sandlock::e2b {
namespace {

constexpr const char* kLocalName = "localhost";

std::vector<IpAddress> own_addresses() {
  ifaddrs* first = nullptr;
  check(getifaddrs(&first), "list this machine's addresses");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  std::vector<IpAddress> addresses;
  for (const ifaddrs* one = first; one != nullptr; one = one->ifa_next) {
    const int family = one->ifa_addr != nullptr ? one->ifa_addr->sa_family : AF_UNSPEC;
    if (family == AF_INET) {
      addresses.push_back(
          IpAddress::from_v4(&reinterpret_cast<sockaddr_in*>(one->ifa_addr)->sin_addr));
    } else if (family == AF_INET6) {
      addresses.push_back(
          IpAddress::from_v6(&reinterpret_cast<sockaddr_in6*>(one->ifa_addr)->sin6_addr));
    }
  }
  return addresses;
}

}  // namespace

std::optional<SandboxPort> sandbox_port_of(std::string_view host_name) {
  const auto parts = split(host_name.substr(0, host_name.find('.')), '-');
  const auto port = to_number<std::uint16_t>(parts.front());
  if (parts.size() != 2 || !port || !is_sandbox_id(parts[1])) return std::nullopt;
  return SandboxPort{std::string(parts[1]), *port};
}

Site::Site(Endpoint address, bool has_tls, const std::string& domain)
    : address_(address), has_tls_(has_tls) {
  auto place = HostPort::parse(domain.empty() ? kLocalName : domain);
  if (!place || place->host.starts_with('*') || IpAddress::parse(place->host)) {
    throw PolicyError("--domain takes a name, as in sandboxes.example.com, and perhaps :PORT");
  }
  name_ = place->host;
  if (!place->port) place->port = address.port;
  if (place->port == (has_tls ? kHttpsPort : kHttpPort)) place->port.reset();
  domain_ = place->text();
}

std::string Site::url() const {
  const bool is_by_name = name_ != kLocalName && !address_.ip.is_loopback();
  return cat(scheme(), "://", is_by_name ? domain_ : address_.as_peer().text());
}

std::vector<std::string> Site::as_rules() const {
  if (!address_.ip.is_unspecified()) return {address_.text()};
  std::vector<std::string> rules{cat("127.0.0.0/8:", address_.port)};
  for (const IpAddress& ip : own_addresses()) rules.push_back(Endpoint{ip, address_.port}.text());
  return rules;
}

// A web page can point its own name at 127.0.0.1, but its requests then carry that name. Any port
// is taken, so that a forwarded one works. Elsewhere than on loopback we cannot know our names.
std::optional<SandboxPort> Site::read_host(const std::string& header) const {
  const std::string name = HostPort::parse(header).value_or(HostPort()).host;
  auto target = sandbox_port_of(name);
  const bool has_prefix = target || name.starts_with("api.");
  const std::string base = has_prefix ? name.substr(name.find('.') + 1) : name;
  const bool is_ours = base == kLocalName || base == name_ || name == "127.0.0.1" ||
                       name == address_.ip.text() || !address_.ip.is_loopback();
  if (!is_ours) {
    throw Failure(Code::PermissionDenied, "the Host header must be " + address_.text());
  }
  return target;
}

}  // namespace sandlock::e2b
