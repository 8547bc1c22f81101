// The proxy's limits; docs/secrets.md states them.
#pragma once

#include <chrono>
#include <cstddef>

namespace sandlock::proxy {

using Clock = std::chrono::steady_clock;

inline constexpr size_t kLongestHead = 64U << 10U;
inline constexpr size_t kLongestPath = 8U << 10U;
// For each direction of a connection. It must hold a whole head.
inline constexpr size_t kBufferSize = 128U << 10U;
inline constexpr size_t kMostStreams = 100;
inline constexpr size_t kMostMemory = 1U << 30U;

// For a connection to be made, for a handshake, and for a head once it has begun.
inline constexpr auto kPatience = std::chrono::seconds(15);
// A model may think for long.
inline constexpr auto kLongestSilence = std::chrono::hours(1);

}  // namespace sandlock::proxy
