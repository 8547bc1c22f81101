#include "git/index.hpp"

#include <climits>
#include <optional>
#include <string>

#include "git/object_id.hpp"

namespace sandlock::git {
namespace {

constexpr size_t kHeaderSize = 12;
constexpr size_t kStatSize = 40;
constexpr std::uint32_t kSubmoduleMode = 0160000;
constexpr std::uint32_t kLongestName = 0xfff;
constexpr std::uint32_t kAssumeValid = 0x8000;
constexpr std::uint32_t kExtended = 0x4000;
constexpr std::uint32_t kSkipWorktree = 0x4000;  // among the extended flags
constexpr std::uint64_t kFnvBasis = 0xcbf29ce484222325;
constexpr std::uint64_t kFnvPrime = 0x100000001b3;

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

// Whether extensions and a checksum fill the rest, with none that names a second file.
bool ends_whole(std::string_view rest, size_t id_size) {
  constexpr size_t kExtensionHeader = 8;
  while (rest.size() >= kExtensionHeader + id_size && !rest.starts_with("link")) {
    const size_t size = kExtensionHeader + big_endian(rest, 4);
    if (size > rest.size()) return false;
    rest.remove_prefix(size);
  }
  return rest.size() == id_size;
}

}  // namespace

std::optional<std::string_view> parse_index(std::string_view bytes, size_t id_size,
                                            const TrackedVisitor& visit) {
  if (bytes.size() < kHeaderSize || !bytes.starts_with("DIRC")) return std::nullopt;
  const std::uint32_t version = big_endian(bytes, 4);
  if (version < 2 || version > 4) return std::nullopt;
  std::string_view rest = bytes.substr(kHeaderSize);
  std::string path;
  for (std::uint32_t left = big_endian(bytes, 8); left > 0; --left) {
    const std::string_view entry = rest;
    const size_t flags_at = kStatSize + id_size;
    if (entry.size() < flags_at + 4) return std::nullopt;
    const std::uint32_t flags = big_endian(entry, flags_at, 2);
    const bool extended = (flags & kExtended) != 0;
    const std::uint32_t more_flags = extended ? big_endian(entry, flags_at + 2, 2) : 0;
    rest.remove_prefix(flags_at + (extended ? 4 : 2));

    const auto dropped = version == 4 ? take_offset(rest) : path.size();
    if (!dropped || *dropped > path.size()) return std::nullopt;
    path.resize(path.size() - *dropped);
    // git goes by the stated length, unless that is the greatest.
    const size_t length = flags & kLongestName;
    const size_t end = length == kLongestName ? rest.find('\0') : length - path.size();
    if (end >= rest.size()) return std::nullopt;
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
           .is_skipped = (flags & kAssumeValid) != 0 || (more_flags & kSkipWorktree) != 0,
           .mode = big_endian(entry, 24),
           .flags = more_flags << 16U | flags});
  }
  return rest;
}

std::optional<std::uint64_t> staged_checksum(std::string_view bytes) {
  for (const size_t id_size : {kSha1Size, kSha256Size}) {
    std::uint64_t sum = kFnvBasis;
    const auto add = [&](std::uint64_t value) { sum = (sum ^ value) * kFnvPrime; };
    const auto rest = parse_index(bytes, id_size, [&](const Tracked& entry) {
      for (const unsigned char byte : entry.path) add(byte);
      for (const unsigned char byte : entry.id) add(byte);
      add(entry.mode);
      add(entry.flags);
    });
    if (rest && ends_whole(*rest, id_size)) return sum;
  }
  return std::nullopt;
}

}  // namespace sandlock::git
