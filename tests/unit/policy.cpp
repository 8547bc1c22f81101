#include <csignal>

#include "policy/checks.hpp"
#include "policy/net_rules.hpp"
#include "policy/options.hpp"
#include "policy/units.hpp"
#include "sandlock/error.hpp"
#include "support/catch.hpp"

using namespace sandlock;
using namespace std::chrono_literals;

TEST_CASE("durations take units and fractions") {
  CHECK(parse_duration("30") == 30s);
  CHECK(parse_duration("1.5") == 1500ms);
  CHECK(parse_duration("500ms") == 500ms);
  CHECK(parse_duration("2m") == 2min);
  CHECK(parse_duration("1d") == 24h);
  CHECK(parse_duration("0") == 0ms);
  CHECK(parse_timeout("0.0001") == 1ms);
}

TEST_CASE("a timeout is refused unless it is positive, finite and readable") {
  for (const char* text : {"", "0", "0.0", "0ms", "-1", "1e3", "inf", "nan", "0x10", "1.2.3", "ms",
                           "5x", "99999999999999999999", "9999999d"}) {
    CAPTURE(text);
    CHECK_THROWS_AS(parse_timeout(text), PolicyError);
  }
}

TEST_CASE("sizes count in powers of 1024 and refuse overflow") {
  CHECK(parse_size("4096") == 4096);
  CHECK(parse_size("512M") == 512U << 20U);
  CHECK(parse_size("512 mb") == 512U << 20U);
  CHECK(parse_size("1.5GiB") == 3U << 29U);
  for (const char* text : {"", "-1", "M", "1Q", "18446744073709551616", "17179869184G"}) {
    CAPTURE(text);
    CHECK_THROWS_AS(parse_size(text), PolicyError);
  }
}

TEST_CASE("formatted durations and sizes read back") {
  for (const std::uint64_t number : {0UL, 1UL, 999UL, 1024UL, 60'000UL, 3UL << 30U}) {
    const std::chrono::milliseconds duration(number);
    CHECK(parse_duration(format_duration(duration)) == duration);
    CHECK(parse_size(format_size(number)) == number);
  }
}

TEST_CASE("signals go by name or number") {
  for (const char* text : {"INT", "sigint", "SIGINT", "2"}) CHECK(parse_signal(text) == SIGINT);
  for (const char* text : {"", "SIG", "-2", "65", "NOPE"}) {
    CAPTURE(text);
    CHECK_THROWS_AS(parse_signal(text), PolicyError);
  }
}

namespace {

IpAddress ip(std::string_view text) {
  return IpAddress::parse(text).value();
}

}  // namespace

TEST_CASE("a network rule covers its transport and ports") {
  const NetRule rule = parse_net_rule("tcp://Example.COM.:80,8000-8010");
  CHECK(rule.matches_name("example.com"));
  CHECK(rule.covers(Transport::Tcp, 8010));
  CHECK_FALSE(rule.covers(Transport::Tcp, 8011));
  CHECK_FALSE(rule.covers(Transport::Udp, 80));
  CHECK_FALSE(rule.matches_address(ip("192.0.2.1")));
  CHECK(parse_net_rule(":443").covers(Transport::Udp, 443));
  CHECK(parse_net_rule(":443").matches_address(ip("2001:db8::1")));
}

TEST_CASE("a wildcard matches sub-domains alone") {
  const NetRule rule = parse_net_rule("*.example.com");
  CHECK(rule.matches_name("a.b.example.com"));
  for (const char* host : {"example.com", ".example.com", "badexample.com", "a.example.com.test"}) {
    CHECK_FALSE(rule.matches_name(host));
  }
}

TEST_CASE("subnets end where they should, in either spelling of IPv4") {
  const NetRule rule = parse_net_rule("10.0.16.0/20");
  CHECK(rule.matches_address(ip("10.0.31.255")));
  CHECK(rule.matches_address(ip("::ffff:10.0.16.0")));
  CHECK_FALSE(rule.matches_address(ip("10.0.32.0")));
  CHECK_FALSE(parse_net_rule("0.0.0.0/0").matches_address(ip("::1")));
  CHECK_FALSE(parse_net_rule("[::/0]").matches_address(ip("10.0.0.1")));
  CHECK(parse_net_rule("[fe80::/10]:22").matches_address(ip("febf::1")));
}

TEST_CASE("inner addresses are not public") {
  for (const char* text : {"127.9.9.9", "0.0.0.0", "10.1.1.1", "172.31.0.1", "192.168.0.1",
                           "169.254.0.1", "100.64.0.1", "224.0.0.1", "::", "::1", "fe80::1",
                           "fd00::1", "::ffff:127.0.0.1", "64:ff9b::10.0.0.1"}) {
    CAPTURE(text);
    CHECK_FALSE(ip(text).is_public());
  }
  CHECK(ip("172.32.0.1").is_public());
  CHECK(ip("2600::1").is_public());
}

TEST_CASE("a doubtful network rule is refused") {
  for (const char* text : {"", "tcp://", "https://a.com", "a.com/path", "a.com:", "a.com:0",
                           "a.com:65536", "a.com:9-1", "::1", "[::1", "[1.2.3.4]", "1.2.3",
                           "1.2.3.4/33", "a*.com", "*.", "a..com", "a b"}) {
    CAPTURE(text);
    CHECK_THROWS_AS(parse_net_rule(text), PolicyError);
  }
  CHECK_THROWS_AS(check_net_deny("example.com"), PolicyError);
}

TEST_CASE("a sandbox's name is safe as a file name") {
  CHECK_NOTHROW(check_sandbox_name("Build_1.x-y"));
  for (const char* name : {"", "..", "a/b", "-a", "a b", "a\n"}) {
    CHECK_THROWS_AS(check_sandbox_name(name), PolicyError);
  }
  CHECK_THROWS_AS(check_sandbox_name(std::string(65, 'a')), PolicyError);
}

TEST_CASE("merging adds to lists and overrides single values") {
  Policy base{.fs_readable = {"/a"}, .max_memory = 1024, .clean_env = true, .cwd = "/old"};
  merge_policy(base, {.fs_readable = {"/b"}, .cwd = "/new"});
  const Policy expected{
      .fs_readable = {"/a", "/b"}, .max_memory = 1024, .clean_env = true, .cwd = "/new"};
  CHECK(base == expected);
}

TEST_CASE("validation names the option that is wrong") {
  const auto refusal = [](const Policy& policy) {
    return thrown<PolicyError>([&] { validate_policy(policy); });
  };
  CHECK(refusal({}).empty());
  CHECK(refusal({.max_processes = 0}).starts_with("--max-processes"));
  CHECK(refusal({.fs_readable = {std::string("a\0b", 3)}}).starts_with("--fs-read"));
  CHECK(refusal({.env = {"=secret"}}).find("secret") == std::string::npos);
}
