// The files that git tracks, from the index that gitformat-index(5) describes.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

namespace sandlock::git {

// Its views last only for the visit.
struct Tracked {
  std::string_view path;  // from the top of the work tree
  std::string_view id;
  // As git last saw the file, cut to 32 bits.
  std::uint32_t ctime_seconds = 0;
  std::uint32_t ctime_nanoseconds = 0;
  std::uint32_t inode = 0;
  bool is_submodule = false;
  bool is_skipped = false;  // git does not look for changes to it
  std::uint32_t mode = 0;
  std::uint32_t flags = 0;  // its stage among them; the extended ones are in the high half
};

using TrackedVisitor = std::function<void(const Tracked&)>;

// Versions 2 to 4. It stops at the first fault, and passes over a path that is too long to open.
// Returns what follows the entries, unless there was a fault.
std::optional<std::string_view> parse_index(std::string_view bytes, size_t id_size,
                                            const TrackedVisitor& visit);

// Gives how many bytes it has put there, or 0 at the end.
using IndexSource = std::function<size_t(std::span<char>)>;
// The same visits, with one piece in memory at a time. A large project's index has tens of MB.
void stream_index(const IndexSource& fill, size_t id_size, const TrackedVisitor& visit,
                  size_t piece = 64U << 10U);

// A checksum of what is staged, which a refresh of the files' times leaves as it is. Nothing for an
// index that is damaged, or split over two files.
std::optional<std::uint64_t> staged_checksum(std::string_view bytes);

}  // namespace sandlock::git
