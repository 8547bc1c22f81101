// Reading and writing a file's content.
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "e2b/files/calls.hpp"
#include "e2b/wire/failure.hpp"

namespace sandlock::e2b {
namespace {

constexpr mode_t kFileMode = 0644;
// Opening a FIFO or a device must not wait.
constexpr int kOpenFlags = O_NONBLOCK | O_NOCTTY;

// Throws unless it is a regular file.
std::int64_t file_size(int file, const std::string& path) {
  struct stat info{};
  if (fstat(file, &info) != 0) fail_on("examine", path);
  if (S_ISDIR(info.st_mode)) refuse(quote(path) + " is a folder");
  if (!S_ISREG(info.st_mode)) refuse(quote(path) + " is not a regular file");
  return info.st_size;
}

// Short only at the end of the file.
std::string read_piece(int file, const std::string& path, size_t size) {
  std::string piece(size, '\0');
  size_t held = 0;
  while (held < size) {
    const ssize_t got = retry([&] { return read(file, &piece[held], size - held); });
    if (got < 0) fail_on("read", path);
    if (got == 0) break;
    held += got;
  }
  piece.resize(held);
  return piece;
}

struct Range {
  std::int64_t first;
  std::int64_t size;
};

// Nothing unless the header names one range, in which case HTTP lets us send everything.
std::optional<Range> parse_range(std::string_view header, std::int64_t total) {
  constexpr std::string_view kUnit = "bytes=";
  if (!header.starts_with(kUnit)) return std::nullopt;
  const auto ends = split(header.substr(kUnit.size()), '-');
  if (ends.size() != 2) return std::nullopt;
  auto first = to_number<std::int64_t>(ends[0]);
  auto last = ends[1].empty() ? total : to_number<std::int64_t>(ends[1]);
  if (ends[0].empty() && last) {
    first = std::max<std::int64_t>(0, total - *last);
    last = total;
  }
  if (!first || !last) return std::nullopt;
  if (*first >= total || *first > *last) {
    throw Failure(Code::BadRange, cat("the range lies outside the file's ", total, " bytes"));
  }
  return Range{*first, std::min(*last, total - 1) - *first + 1};
}

void send_content(int file, const std::string& path, std::int64_t left) {
  while (left > 0) {
    const std::string piece = read_piece(file, path, std::min<size_t>(left, kHelperPiece));
    if (piece.empty()) return;
    Channel::send(piece);
    left -= std::ssize(piece);
  }
}

void receive_content(Channel& channel, int file, const std::string& path) {
  for (;;) {
    const auto frame = channel.receive();
    if (!frame) refuse("the upload is cut short");
    if (frame->flag == Flag::End) return;
    if (!write_all(file, frame->payload)) fail_on("write", path);
  }
}

// The old content stays until all of the new has arrived. The file itself is kept, and with it its
// mode, its links and its watchers.
void replace_content(Channel& channel, int file, const std::string& path) {
  const Fd staged = open_path(parent_path(path), O_TMPFILE | O_RDWR, S_IRUSR | S_IWUSR);
  if (!staged) {
    if (ftruncate(file, 0) != 0) fail_on("write", path);
    receive_content(channel, file, path);
    return;
  }
  receive_content(channel, staged.get(), path);
  const off_t size = lseek(staged.get(), 0, SEEK_CUR);
  if (size > 0 && fallocate(file, FALLOC_FL_KEEP_SIZE, 0, size) != 0 &&
      (errno == ENOSPC || errno == EDQUOT)) {
    fail_on("write", path);
  }
  for (off_t done = 0; done < size;) {
    if (retry([&] { return sendfile(file, staged.get(), &done, size - done); }) <= 0) {
      fail_on("write", path);
    }
  }
  if (ftruncate(file, size) != 0) fail_on("write", path);
}

}  // namespace

void download(const Call& call) {
  const std::string path = call.path();
  const Fd file = open_path(path, O_RDONLY | kOpenFlags);
  if (!file) fail_on("read", path, errno == ENOTDIR ? ENOENT : errno);
  const std::int64_t total = file_size(file.get(), path);
  Object head;
  if (const auto range = parse_range(call.request.text("range"), total)) {
    lseek(file.get(), range->first, SEEK_SET);
    head.number("size", range->size).number("first", range->first).number("total", total);
    Channel::send(head.str());
    send_content(file.get(), path, range->size);
    return;
  }
  // The sizes under /proc and /sys mean nothing, so the first piece is read before one is promised.
  const std::string piece = read_piece(file.get(), path, kHelperPiece);
  const std::int64_t size = piece.size() < kHelperPiece ? std::ssize(piece) : total;
  const bool known = size >= std::ssize(piece);
  if (known) head.number("size", size);
  Channel::send(head.str());
  Channel::send(piece);
  send_content(file.get(), path, known ? size - std::ssize(piece) : INT64_MAX);
}

void upload(const Call& call) {
  const std::string path = call.path();
  const TextMap metadata = call.request.text_map("metadata");
  make_parents(path);
  Fd file = open_path(path, O_WRONLY | O_CREAT | O_EXCL, kFileMode);
  if (file) {
    try {
      receive_content(call.channel, file.get(), path);
    } catch (const std::exception&) {
      unlink(path.c_str());
      throw;
    }
  } else {
    if (errno == EEXIST) file = open_path(path, O_WRONLY | O_CREAT | kOpenFlags, kFileMode);
    if (!file) fail_on("write", path);
    file_size(file.get(), path);
    replace_content(call.channel, file.get(), path);
  }
  if (!write_metadata(file.get(), metadata)) fail_on("store the metadata of", path);
  Object entry;
  entry.text("name", base_name(path)).text("path", path).text("type", "file");
  if (!metadata.empty()) entry.text_map("metadata", metadata);
  Channel::send(entry.str());
}

}  // namespace sandlock::e2b
