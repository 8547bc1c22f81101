#include "rules/rules.hpp"
#include "base/text.hpp"
#include "support/catch.hpp"
#include "support/rules.hpp"

using namespace sandlock;
using namespace sandlock::rules;
using namespace rule_tests;

namespace {

// "allow", "deny", or the flags that would allow it.
std::string verdict(const Decision& decision) {
  if (decision.allowed()) return "allow";
  return decision.remedy ? join(decision.remedy->arguments(), " ") : "deny";
}

struct Case {
  const char* flags;
  Access access;
  const char* expected;
};

void check_cases(const std::vector<Case>& cases) {
  for (size_t row = 0; row < cases.size(); ++row) {
    CAPTURE(row, cases[row].flags);
    CHECK(verdict(rules_of(cases[row].flags).decide(cases[row].access)) == cases[row].expected);
  }
}

Connect tcp(const char* ip, std::uint16_t port, std::vector<std::string> names = {}) {
  return {Transport::Tcp, endpoint(ip, port), std::move(names)};
}
Connect udp(const char* ip, std::uint16_t port) {
  return {Transport::Udp, endpoint(ip, port)};
}
Connect own(const char* ip, std::uint16_t port) {
  return {Transport::Tcp, endpoint(ip, port), {}, true};
}
Listen listening(const char* ip, std::uint16_t port) {
  return {Transport::Tcp, endpoint(ip, port)};
}

}  // namespace

TEST_CASE("rules pick hosts, ports and transports", "[rules]") {
  check_cases({
      {"", tcp("127.0.1.1", 80), "--net-allow 127.0.1.1:80"},
      {"", udp("::1", 53), "--net-allow udp://[::1]:53"},
      {"net_allow=127.0.1.1:80", tcp("127.0.1.1", 80), "allow"},
      {"net_allow=127.0.1.1:80", udp("127.0.1.1", 80), "allow"},
      {"net_allow=127.0.1.1:80", tcp("::ffff:127.0.1.1", 80), "allow"},
      {"net_allow=127.0.1.1:80", tcp("127.0.1.1", 81), "--net-allow 127.0.1.1:81"},
      {"net_allow=127.0.1.1:80", tcp("127.0.2.1", 80), "--net-allow 127.0.2.1:80"},
      {"net_allow=tcp://127.0.1.1:80,81", tcp("127.0.1.1", 81), "allow"},
      {"net_allow=tcp://127.0.1.1", udp("127.0.1.1", 81), "--net-allow udp://127.0.1.1:81"},
      {"net_allow=127.0.2.0/24", tcp("127.0.2.255", 1), "allow"},
      {"net_allow=127.0.2.0/24", tcp("127.0.3.0", 1), "--net-allow 127.0.3.0:1"},
      {"net_allow=:80", tcp("::1", 80), "allow"},
      {"net_allow=:80", tcp("::1", 81), "--net-allow [::1]:81"},
      {"net_allow=[::1]:80 net_allow=127.0.2.1", tcp("127.0.2.1", 9), "allow"},
      {"net_allow=*", tcp("192.0.2.1", 9), "allow"},
      {"net_deny=127.0.1.0/24", tcp("127.0.2.1", 9), "allow"},
      {"net_deny=127.0.1.0/24", tcp("127.0.1.1", 9), "deny"},
      {"net_deny=127.0.0.1", tcp("0.0.0.0", 9), "deny"},
      {"net_deny=[::1]", tcp("::", 9), "deny"},
      {"net_allow=127.0.0.0/8 net_deny=127.0.1.1", tcp("127.0.1.1", 9), "deny"},
      {"net_allow=127.0.1.1 net_deny=127.0.0.0/8", tcp("127.0.1.1", 9), "deny"},
      {"net_local=true", own("127.0.0.1", 9), "allow"},
      {"net_local=true", tcp("127.0.0.1", 9), "--net-allow 127.0.0.1:9"},
      {"net_local=true", own("10.0.0.1", 9), "--net-allow 10.0.0.1:9"},
      {"disable=net-tcp", tcp("10.0.0.1", 9), "allow"},
      {"disable=net-tcp", udp("10.0.0.1", 9), "--net-allow udp://10.0.0.1:9"},
  });
}

TEST_CASE("a name opens its addresses, and a wildcard only the public ones", "[rules]") {
  check_cases({
      {"net_allow=a.test:443", tcp("10.0.0.1", 443, {"a.test"}), "allow"},
      {"net_allow=a.test:443", tcp("10.0.0.1", 443), "--net-allow 10.0.0.1:443"},
      {"net_allow=a.test:443", tcp("10.0.0.1", 80, {"a.test"}), "--net-allow a.test:80"},
      {"net_allow=*.a.test", tcp("11.0.0.1", 80, {"b.a.test"}), "allow"},
      {"net_allow=*.a.test", tcp("10.0.0.1", 80, {"b.a.test"}), "--net-allow b.a.test:80"},
      {"net_allow=a.test net_deny=10.0.0.0/8", tcp("10.0.0.1", 80, {"a.test"}), "deny"},
      {"net_allow=a.test:443", Resolve{"a.test"}, "allow"},
      {"net_allow=*.a.test", Resolve{"a.test"}, "--net-allow a.test"},
      {"net_allow=10.0.0.1", Resolve{"a.test"}, "--net-allow a.test"},
      {"net_allow=:443", Resolve{"a.test"}, "allow"},
  });
}

TEST_CASE("bind rules pick ports", "[rules]") {
  const char* some = "net_allow_bind=8080,9000-9005";
  check_cases({
      {"net_allow=*", listening("0.0.0.0", 8080), "--net-local"},
      {"net_allow=*", listening("10.0.0.1", 8080), "--net-allow-bind 8080"},
      {"net_allow=*", listening("127.0.0.1", 8080), "--net-local"},
      {"net_allow=*", listening("10.0.0.1", 0), "--net-allow-bind *"},
      {"net_allow=*", Bind{Transport::Udp, endpoint("0.0.0.0", 0)}, "allow"},
      {some, listening("0.0.0.0", 8080), "allow"},
      {some, listening("::", 9005), "allow"},
      {some, listening("2001:db8::1", 9006), "--net-allow-bind 9006"},
      {some, listening("::", 0), "--net-local"},
      {"net_allow_bind=*", listening("::", 0), "allow"},
      {"net_allow_bind=8080-9005 net_deny_bind=8081", listening("::", 8081), "deny"},
      {"net_deny_bind=9000-9005", listening("::", 9006), "allow"},
      {"net_deny_bind=9000-9005", listening("::", 9000), "deny"},
      {"net_local=true", listening("::1", 80), "allow"},
      {"net_local=true", listening("::", 80), "allow"},
      {"net_private=true", listening("::", 80), "allow"},
      {"net_private=true", listening("10.0.0.1", 80), "--net-allow-bind 80"},
      {"net_local=true net_deny_bind=80", listening("::1", 80), "deny"},
  });
}

TEST_CASE("a grant covers what lies in it, at its level", "[rules]") {
  using enum Operation;
  check_cases({
      {"read=/a", PathAccess{"/a/b", Execute}, "allow"},
      {"read=/a", PathAccess{"/ab", Read}, "-r /ab"},
      {"read=/a", PathAccess{"/a/b", Metadata}, "-w /a/b"},
      {"write=/a read=/a/b", PathAccess{"/a/b", Remove}, "allow"},
      {"write=/a deny=/a/b", PathAccess{"/a/b/c", Read}, "deny"},
      {"device=/dev/null", PathAccess{"/dev/null", Write}, "allow"},
      {"device=/dev/null", PathAccess{"/dev/null", Metadata}, "-w /dev/null"},
      {"public=/etc", PathAccess{"/etc/shadow", Read}, "-r /etc/shadow"},
      {"public=/etc", PathAccess{"/etc/hosts", Read, {}, true}, "allow"},
      {"", PathAccess{"/proc/7/maps", Read}, "-r /proc"},
      {"", PathAccess{"/proc/7/mem", Write}, "deny"},
      {"", PathAccess{"/dev/pts/3", Write}, "--isolate"},
      // The granted folder was renamed to /b, and another took its name.
      {"write=/a", PathAccess{"/b/f", Metadata, "/a/f"}, "allow"},
      {"write=/a", PathAccess{"/a/f", Metadata, ""}, "-w /a/f"},
      {"socket=/s", UnixConnect{"/s"}, "allow"},
      {"write=/", UnixConnect{"/s"}, "--unix-allow /s"},
      {"socket=/s", UnixConnect{.path = "/s", .control = true}, "deny"},
      {"", UnixConnect{.path = "@name", .own = true}, "allow"},
      {"", UnixConnect{"@name"}, "deny"},
  });
}

TEST_CASE("rules lie within a ceiling, or say what it lacks", "[rules]") {
  const std::vector<std::array<const char*, 3>> cases{
      {"", "", "allow"},
      {"read=/a/b", "write=/a", "allow"},
      {"write=/a/b", "read=/a", "-w /a/b"},
      {"read=/a", "read=/a deny=/a/b", "deny"},
      {"read=/a deny=/a/b", "read=/a deny=/a/b/c", "allow"},
      {"read=/etc", "public=/etc", "-r /etc"},
      {"net_allow=10.1.0.0/16:443", "net_allow=10.0.0.0/8", "allow"},
      {"net_allow=10.0.0.0/8", "net_allow=10.1.0.0/16", "--net-allow 10.0.0.0/8"},
      {"net_allow=a.test", "net_allow=a.test:443", "--net-allow a.test"},
      {"net_allow=b.a.test", "net_allow=*.a.test", "--net-allow b.a.test"},
      {"net_allow=*.b.a.test", "net_allow=*.a.test", "allow"},
      {"net_allow=a.test", "net_deny=10.0.0.0/8", "deny"},
      {"net_allow_bind=80-82", "net_allow_bind=80 net_allow_bind=81-90", "allow"},
      {"net_local=true", "net_allow=*", "--net-local"},
      {"socket=/s", "write=/", "--unix-allow /s"},
  };
  for (const auto& [inner, ceiling, expected] : cases) {
    CAPTURE(inner, ceiling);
    CHECK(verdict(rules_of(inner).within(rules_of(ceiling))) == expected);
  }
}

TEST_CASE("only what the rules need is trapped", "[rules]") {
  CHECK(rules_of("write=/a").needs() == Needs{});
  CHECK(rules_of("net_allow=10.0.0.1").needs() == Needs{.sends = true});
  CHECK(rules_of("net_allow=*").needs() == Needs{.sends = true});
  CHECK(rules_of("net_allow=a.test").needs() == Needs{.sends = true, .receives = true});
  CHECK(rules_of("net_allow=:443").needs() == Needs{.sends = true, .receives = true});
  CHECK(rules_of("explain=true").needs() == Needs{.paths = true});
}
