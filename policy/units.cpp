#include "policy/units.hpp"

#include <array>
#include <csignal>
#include <cstring>
#include <optional>
#include <span>

#include "base/text.hpp"
#include "sandlock/error.hpp"

namespace sandlock {
namespace {

struct Unit {
  std::string_view name;
  std::uint64_t factor;
};

// Largest first, for formatting.
constexpr std::array<Unit, 5> kTimeUnits{
    {{"d", 86'400'000}, {"h", 3'600'000}, {"m", 60'000}, {"s", 1000}, {"ms", 1}}};
constexpr std::array<Unit, 5> kSizeUnits{
    {{"T", 1ULL << 40U}, {"G", 1ULL << 30U}, {"M", 1ULL << 20U}, {"K", 1ULL << 10U}, {"", 1}}};
constexpr std::uint64_t kLargestSize = 1ULL << 50U;

struct Quantity {
  std::string_view number;
  std::string unit;
};

Quantity split_quantity(std::string_view text) {
  text = trim(text);
  const size_t end = std::min(text.find_first_not_of("0123456789."), text.size());
  return {text.substr(0, end), lower(trim(text.substr(end)))};
}

// The quantity in the smallest unit, rounded up; nothing if it is unreadable or above `most`.
std::optional<std::uint64_t> scale(const Quantity& quantity, std::span<const Unit> units,
                                   std::uint64_t most) {
  const auto parts = split(quantity.number, '.');
  if (parts.size() > 2 || parts.back().empty()) return std::nullopt;
  const auto whole = parts[0].empty() ? 0 : to_number<std::uint64_t>(parts[0]);
  for (const auto& [name, factor] : units) {
    if (lower(name) != quantity.unit || !whole || *whole > most / factor) continue;
    std::uint64_t fraction = 0;
    for (size_t at = parts.size() == 2 ? parts[1].size() : 0; at-- > 0;) {
      fraction = (fraction + (parts[1][at] - '0') * factor + 9) / 10;
    }
    const std::uint64_t total = *whole * factor + fraction;
    if (total <= most) return total;
  }
  return std::nullopt;
}

std::string format(std::uint64_t value, std::span<const Unit> units) {
  for (const auto& [name, factor] : units) {
    if (value >= factor && value % factor == 0) return cat(value / factor, name);
  }
  return "0";
}

}  // namespace

std::chrono::milliseconds parse_duration(std::string_view text) {
  Quantity quantity = split_quantity(text);
  if (quantity.unit.empty()) quantity.unit = "s";
  const auto count = scale(quantity, kTimeUnits, kLongestDuration.count());
  if (!count) {
    throw PolicyError(cat(quote(text), " is not a duration of up to ",
                          format_duration(kLongestDuration), "; write 30, 1.5, 500ms or 2m"));
  }
  return std::chrono::milliseconds(*count);
}

std::chrono::milliseconds parse_timeout(std::string_view text) {
  const auto timeout = parse_duration(text);
  if (timeout.count() == 0) {
    throw PolicyError("a timeout must be above zero; leave it out to have none");
  }
  return timeout;
}

std::string format_duration(std::chrono::milliseconds duration) {
  return duration.count() < 0 ? cat(duration.count(), "ms") : format(duration.count(), kTimeUnits);
}

std::uint64_t parse_size(std::string_view text) {
  Quantity quantity = split_quantity(text);
  if (quantity.unit.ends_with('b')) quantity.unit.pop_back();
  if (quantity.unit.size() == 2 && quantity.unit.ends_with('i')) quantity.unit.pop_back();
  const bool split_byte = quantity.unit.empty() && quantity.number.find('.') != std::string::npos;
  const auto bytes = scale(quantity, kSizeUnits, kLargestSize);
  if (!bytes || split_byte) {
    throw PolicyError(cat(quote(text), " is not a size of up to ", format_size(kLargestSize),
                          "; write 4096, 512M or 1.5G"));
  }
  return *bytes;
}

std::string format_size(std::uint64_t bytes) {
  return format(bytes, kSizeUnits);
}

std::string missing_unit_hint(std::uint64_t bytes) {
  constexpr std::uint64_t kSmallestLikely = 128U << 10U;
  if (bytes >= kSmallestLikely) return "";
  return cat("; that is ", bytes, " bytes, so did you mean ", bytes, "M?");
}

int parse_signal(std::string_view text) {
  const std::string name = lower(text);
  for (int signal = 1; signal < NSIG; ++signal) {
    const char* known = sigabbrev_np(signal);
    if (name == cat(signal)) return signal;
    if (known != nullptr && (name == lower(known) || name == "sig" + lower(known))) return signal;
  }
  throw PolicyError(cat(quote(text), " is not a signal; write INT, SIGTERM or a number like 9"));
}

}  // namespace sandlock
