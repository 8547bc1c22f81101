#include "policy/units.hpp"

#include <csignal>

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
