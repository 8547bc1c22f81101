// A tar archive, plain or packed with gzip or zstd, by libarchive. Failures throw.
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include <exception>
#include <memory>
#include <optional>

#include "puller/shared/common.hpp"

namespace sandlock::puller {

class TarReader {
 public:
  // `on_bytes` gets all of the archive as it is once unpacked. With none, content is skipped by
  // seeking.
  explicit TarReader(int file, Sink on_bytes = nullptr);
  TarReader(const TarReader&) = delete;
  TarReader& operator=(const TarReader&) = delete;

  // Null at the end. Valid until the next call.
  archive_entry* next();

  struct Block {
    std::string_view bytes;
    std::int64_t offset = 0;
  };
  // Of the entry's content; holes are left out.
  std::optional<Block> read();
  // Gives `on_bytes` what follows the last entry.
  void drain();

 private:
  using Archive = std::unique_ptr<archive, decltype(&archive_read_free)>;

  static la_ssize_t on_read(archive* reader, void* self, const void** bytes);
  std::string_view read_unpacked();
  void require(int result, const Archive& reader);

  Sink on_bytes_;
  std::exception_ptr thrown_;  // inside a call from libarchive
  bool is_drained_ = false;
  Archive packed_{archive_read_new(), archive_read_free};
  Archive tar_{archive_read_new(), archive_read_free};
};

}  // namespace sandlock::puller
