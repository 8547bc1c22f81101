#include "git/files.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"

namespace sandlock::git {

size_t RegularFile::fill(std::span<char> buffer) {
  const size_t wanted = std::min(left, buffer.size());
  const ssize_t size = retry([&] { return read(fd.get(), buffer.data(), wanted); });
  if (size < 0) return 0;
  left -= size;
  return size;
}

std::optional<RegularFile> open_regular(const std::string& path, size_t limit, int folder) {
  const Fd handle = open_at(folder, path, O_PATH);
  struct stat info{};
  if (!handle || fstat(handle.get(), &info) != 0 || !S_ISREG(info.st_mode)) return std::nullopt;
  if (static_cast<size_t>(info.st_size) > limit) {
    throw PolicyError(cat(quote(path), " is over ", limit >> 20U,
                          " MiB, too large to be checked; shrink or remove it"));
  }
  Fd file = open_path(fd_link(handle.get()), O_RDONLY | O_NONBLOCK);
  if (!file) return std::nullopt;
  return RegularFile{std::move(file), static_cast<size_t>(info.st_size)};
}

std::optional<std::string> read_regular(const std::string& path, size_t limit, int folder) {
  const auto file = open_regular(path, limit, folder);
  if (!file) return std::nullopt;
  std::string text(file->left, '\0');
  const ssize_t size = retry([&] { return read(file->fd.get(), text.data(), text.size()); });
  if (size < 0) return std::nullopt;
  text.resize(size);
  return text;
}

}  // namespace sandlock::git
