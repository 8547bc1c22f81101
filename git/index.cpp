#include "git/index.hpp"

#include <climits>
#include <optional>
#include <string>

namespace sandlock::git {
namespace {

constexpr size_t kHeaderSize = 12;
constexpr size_t kStatSize = 40;
constexpr std::uint32_t kSubmoduleMode = 0160000;
constexpr std::uint32_t kLongestName = 0xfff;
constexpr std::uint32_t kAssumeValid = 0x8000;
constexpr std::uint32_t kExtended = 0x4000;
constexpr std::uint32_t kSkipWorktree = 0x4000;  // among the extended flags

std::uint32_t big_endian(std::string_view bytes, size_t at, size_t size = 4) {
  std::uint32_t number = 0;
  for (const unsigned char byte : bytes.substr(at, size)) number = number << 8U | byte;
  return number;
}

// In version 4, how much of the last path to drop.
std::optional<size_t> take_offset(std::string_view& rest) {
  size_t number = 0;
  while (!rest.empty() && number < UINT32_MAX) {
    const auto byte = static_cast<unsigned char>(rest.front());
    rest.remove_prefix(1);
    number += byte & 0x7fU;
    if (byte < 0x80) return number;
    number = (number + 1) << 7U;
  }
  return std::nullopt;
}

}  // namespace

void parse_index(std::string_view bytes, size_t id_size, const TrackedVisitor& visit) {
  if (bytes.size() < kHeaderSize || !bytes.starts_with("DIRC")) return;
  const std::uint32_t version = big_endian(bytes, 4);
  if (version < 2 || version > 4) return;
  std::string_view rest = bytes.substr(kHeaderSize);
  std::string path;
  for (std::uint32_t left = big_endian(bytes, 8); left > 0; --left) {
    const std::string_view entry = rest;
    const size_t flags_at = kStatSize + id_size;
    if (entry.size() < flags_at + 4) return;
    const std::uint32_t flags = big_endian(entry, flags_at, 2);
    const bool extended = (flags & kExtended) != 0;
    const std::uint32_t more_flags = extended ? big_endian(entry, flags_at + 2, 2) : 0;
    rest.remove_prefix(flags_at + (extended ? 4 : 2));

    const auto dropped = version == 4 ? take_offset(rest) : path.size();
    if (!dropped || *dropped > path.size()) return;
    path.resize(path.size() - *dropped);
    // git goes by the stated length, unless that is the greatest.
    const size_t length = flags & kLongestName;
    const size_t end = length == kLongestName ? rest.find('\0') : length - path.size();
    if (end >= rest.size()) return;
    path += rest.substr(0, end);
    rest.remove_prefix(end + 1);
    // Older versions pad each entry to a multiple of eight bytes.
    while (version < 4 && !rest.empty() && (entry.size() - rest.size()) % 8 != 0) {
      rest.remove_prefix(1);
    }
    if (path.size() >= PATH_MAX) continue;
    visit({.path = std::string_view(path).substr(0, path.find('\0')),
           .id = entry.substr(kStatSize, id_size),
           .ctime_seconds = big_endian(entry, 0),
           .ctime_nanoseconds = big_endian(entry, 4),
           .inode = big_endian(entry, 20),
           .is_submodule = big_endian(entry, 24) == kSubmoduleMode,
           .is_skipped = (flags & kAssumeValid) != 0 || (more_flags & kSkipWorktree) != 0});
  }
}

}  // namespace sandlock::git
