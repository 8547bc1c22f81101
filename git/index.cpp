#include "git/index.hpp"

#include <endian.h>

#include <algorithm>
#include <climits>
#include <cstring>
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

// The bytes must be there.
std::uint32_t big_endian(std::string_view bytes, size_t at, size_t size = 4) {
  std::uint32_t number = 0;
  std::memcpy(&number, &bytes[at], size);
  return be32toh(number) >> (8 * (sizeof number - size));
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

// Takes an index in as many pieces as it comes in.
class Entries {
 public:
  Entries(size_t id_size, const TrackedVisitor& visit) : id_size_(id_size), visit_(visit) {}

  // Visits the whole entries that `rest` starts with, and removes them. True after the last.
  bool take(std::string_view& rest) {
    if (version_ == 0) {
      if (rest.size() < kHeaderSize || !rest.starts_with("DIRC")) return false;
      const std::uint32_t version = big_endian(rest, 4);
      if (version < 2 || version > 4) return false;
      version_ = version;
      left_ = big_endian(rest, 8);
      rest.remove_prefix(kHeaderSize);
    }
    for (;; --left_) {
      const size_t skipped = std::min(padding_, rest.size());
      rest.remove_prefix(skipped);
      padding_ -= skipped;
      if (left_ == 0 || !take_one(rest)) return left_ == 0;
    }
  }

 private:
  // Changes nothing unless the entry is whole and sound.
  bool take_one(std::string_view& rest) {
    const std::string_view entry = rest;
    const size_t flags_at = kStatSize + id_size_;
    if (entry.size() < flags_at + 4) return false;
    const std::uint32_t flags = big_endian(entry, flags_at, 2);
    const bool extended = (flags & kExtended) != 0;
    const std::uint32_t more_flags = extended ? big_endian(entry, flags_at + 2, 2) : 0;
    std::string_view name = entry.substr(flags_at + (extended ? 4 : 2));

    const auto dropped = version_ == 4 ? take_offset(name) : path_.size();
    if (!dropped || *dropped > path_.size()) return false;
    const size_t kept = path_.size() - *dropped;
    // git goes by the stated length, unless that is the greatest.
    const size_t length = flags & kLongestName;
    const size_t end = length == kLongestName ? name.find('\0') : length - kept;
    if (end >= name.size()) return false;
    std::string_view path = name.substr(0, end);
    if (version_ == 4) path = path_.erase(kept).append(path);
    rest = name.substr(end + 1);
    // Older versions pad each entry to a multiple of eight bytes.
    padding_ = version_ < 4 ? (8 - (entry.size() - rest.size()) % 8) % 8 : 0;
    if (path.size() >= PATH_MAX) return true;
    const std::uint32_t mode = big_endian(entry, 24);
    visit_({.path = path.substr(0, path.find('\0')),
            .id = entry.substr(kStatSize, id_size_),
            .ctime_seconds = big_endian(entry, 0),
            .ctime_nanoseconds = big_endian(entry, 4),
            .inode = big_endian(entry, 20),
            .is_submodule = mode == kSubmoduleMode,
            .is_skipped = (flags & kAssumeValid) != 0 || (more_flags & kSkipWorktree) != 0,
            .mode = mode,
            .flags = more_flags << 16U | flags});
    return true;
  }

  size_t id_size_;
  const TrackedVisitor& visit_;
  std::uint32_t version_ = 0;
  std::uint32_t left_ = 0;
  size_t padding_ = 0;
  std::string path_;  // the last one, on which version 4 builds
};

}  // namespace

std::optional<std::string_view> parse_index(std::string_view bytes, size_t id_size,
                                            const TrackedVisitor& visit) {
  return Entries(id_size, visit).take(bytes) ? std::optional(bytes) : std::nullopt;
}

void stream_index(const IndexSource& fill, size_t id_size, const TrackedVisitor& visit,
                  size_t piece) {
  Entries entries(id_size, visit);
  std::string buffer(piece, '\0');
  size_t held = 0;
  while (const size_t added = fill(std::span(buffer).subspan(held))) {
    std::string_view rest(buffer.data(), held + added);
    if (entries.take(rest)) return;
    held = rest.size();
    std::memmove(buffer.data(), rest.data(), held);
    if (held > buffer.size() / 2) buffer.resize(buffer.size() * 2);
  }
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
