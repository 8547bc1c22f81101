#include "broker/net/names.hpp"

#include <algorithm>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace sandlock::broker {
namespace {

constexpr size_t kMostSightings = 4096;
// How long an address stays open after its name has moved, for programs that cache.
constexpr auto kLinger = std::chrono::minutes(5);

}  // namespace

void AddressNames::learn(const std::string& name, std::span<const IpAddress> addresses) {
  const auto now = std::chrono::steady_clock::now();
  const std::lock_guard lock(mutex_);
  for (const IpAddress& address : addresses) {
    std::erase_if(sightings_, [&](const Sighting& old) {
      const bool replaced = old.address.is_v4() == address.is_v4() && now - old.time > kLinger;
      return old.name == name && (old.address == address || replaced);
    });
    sightings_.push_front({name, address, now});
  }
  if (sightings_.size() > kMostSightings) sightings_.resize(kMostSightings);
}

std::vector<std::string> AddressNames::of(const IpAddress& address) const {
  std::vector<std::string> names;
  {
    const std::lock_guard lock(mutex_);
    for (const Sighting& sighting : sightings_) {
      if (sighting.address == address) names.push_back(sighting.name);
    }
  }
  const std::string hosts = read_file("/etc/hosts").value_or("");
  for (const std::string_view line : split(hosts, '\n')) {
    const auto fields = words(line.substr(0, line.find('#')));
    if (fields.empty() || IpAddress::parse(fields.front()) != address) continue;
    for (const std::string_view name : std::span(fields).subspan(1)) names.push_back(lower(name));
  }
  return names;
}

}  // namespace sandlock::broker
