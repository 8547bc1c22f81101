#include "puller/shared/tar_reader.hpp"

#include "base/text.hpp"
#include "sandlock/error.hpp"

namespace sandlock::puller {

TarReader::TarReader(int file, Sink on_bytes) : on_bytes_(std::move(on_bytes)) {
  constexpr size_t kBlockSize = 256U << 10U;
  const Archive& outer = on_bytes_ ? packed_ : tar_;
  archive_read_support_filter_gzip(outer.get());
  archive_read_support_filter_zstd(outer.get());
  archive_read_support_format_tar(tar_.get());
  archive_read_support_format_empty(tar_.get());
  if (on_bytes_) {
    archive_read_support_format_raw(packed_.get());
    archive_read_support_format_empty(packed_.get());
  }
  require(archive_read_open_fd(outer.get(), file, kBlockSize), outer);
  if (!on_bytes_) return;
  archive_entry* whole = nullptr;
  const int result = archive_read_next_header(packed_.get(), &whole);
  require(result, packed_);
  is_drained_ = result == ARCHIVE_EOF;
  require(archive_read_open(tar_.get(), this, nullptr, on_read, nullptr), tar_);
}

// A warning is about a name that is not in the locale, and the name's bytes are all that we need.
void TarReader::require(int result, const Archive& reader) {
  if (thrown_) std::rethrow_exception(thrown_);
  if (result == ARCHIVE_OK || result == ARCHIVE_EOF || result == ARCHIVE_WARN) return;
  const char* why = archive_error_string(reader.get());
  throw SandboxError(cat("it is no tar archive, plain or packed with gzip or zstd: ",
                         why != nullptr ? why : "it is damaged"));
}

std::string_view TarReader::read_unpacked() {
  const void* bytes = nullptr;
  size_t size = 0;
  while (!is_drained_ && size == 0) {
    la_int64_t offset = 0;
    const int result = archive_read_data_block(packed_.get(), &bytes, &size, &offset);
    require(result, packed_);
    is_drained_ = result == ARCHIVE_EOF;
  }
  const std::string_view block(static_cast<const char*>(bytes), is_drained_ ? 0 : size);
  on_bytes_(block);
  return block;
}

la_ssize_t TarReader::on_read(archive* /*reader*/, void* self, const void** bytes) {
  auto& tar = *static_cast<TarReader*>(self);
  try {
    const std::string_view block = tar.read_unpacked();
    *bytes = block.begin();
    return std::ssize(block);
  } catch (...) {
    tar.thrown_ = std::current_exception();
    return ARCHIVE_FATAL;
  }
}

archive_entry* TarReader::next() {
  archive_entry* entry = nullptr;
  const int result = archive_read_next_header(tar_.get(), &entry);
  require(result, tar_);
  if (result == ARCHIVE_EOF) return nullptr;
  if (archive_entry_pathname(entry) == nullptr) throw SandboxError("an entry has no name");
  return entry;
}

std::optional<TarReader::Block> TarReader::read() {
  const void* bytes = nullptr;
  size_t size = 0;
  la_int64_t offset = 0;
  const int result = archive_read_data_block(tar_.get(), &bytes, &size, &offset);
  require(result, tar_);
  if (result == ARCHIVE_EOF) return std::nullopt;
  return Block{{static_cast<const char*>(bytes), size}, offset};
}

void TarReader::drain() {
  while (!read_unpacked().empty()) continue;
}

}  // namespace sandlock::puller
