// Bytes and times as the protocol spells them. The decoders throw a Failure.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "e2b/wire/json.hpp"

namespace sandlock::e2b {

using Time = std::chrono::sys_time<std::chrono::milliseconds>;

std::string to_base64(std::string_view bytes);
// Either alphabet, with or without padding.
std::string from_base64(std::string_view text);

std::string percent_encode(std::string_view text);
std::string percent_decode(std::string_view text);
// "a=1&b=2". A repeated name is refused.
TextMap parse_query(std::string_view text);

Time time_now();
// RFC 3339.
std::string format_time(Time time);
Time parse_time(const std::string& text);

}  // namespace sandlock::e2b
