// How often the broker looks for signals on behalf of the calls that wait.
#include "broker/core/signal_watch.hpp"

#include "support/catch.hpp"

using sandlock::broker::SignalWatch;

TEST_CASE("looks for signals take a small part of a core, however slow the machine") {
  for (const std::int64_t cost_us : {10, 100, 1000}) {
    for (const std::int64_t calls : {1, 80, 1024}) {
      const std::int64_t slice_us = std::int64_t{1000} * SignalWatch::slice_ms(calls, cost_us);
      REQUIRE(calls * cost_us * 7 < slice_us);
    }
  }
}

TEST_CASE("a waiting call notices a signal soon, and at worst within ten seconds") {
  REQUIRE(SignalWatch::slice_ms(80, 20) == 20);
  REQUIRE(SignalWatch::slice_ms(1000, 20) == 250);
  REQUIRE(SignalWatch::slice_ms(1024, 1'000'000) == 10'000);
}
