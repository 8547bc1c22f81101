#include "protocol/ended.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <iterator>

#include "base/path.hpp"
#include "base/text.hpp"
#include "protocol/frame.hpp"
#include "protocol/values.hpp"
#include "sandlock/error.hpp"

namespace sandlock::protocol {

namespace {

// A runtime folder is usually in memory, and small.
constexpr std::uint64_t kMostBytesWithLogs = 16U << 20U;
constexpr std::uint64_t kMostEndedBytes = 32U << 20U;
constexpr std::uint64_t kPageBytes = 4096;
constexpr size_t kMostEnded = 4096;

std::vector<EndedFile> ended_in(const RuntimeFolder& folder) {
  std::vector<EndedFile> files;
  for (std::string& name : folder.names(kEndedSuffix)) {
    const std::string file = cat(name, kEndedSuffix);
    struct stat info{};
    if (fstatat(folder.fd.get(), file.c_str(), &info, AT_SYMLINK_NOFOLLOW) != 0) continue;
    files.push_back({std::move(name), join_path(folder.path, file), info.st_mtim,
                     static_cast<std::uint64_t>(info.st_size)});
  }
  std::ranges::sort(files, std::greater(), [](const EndedFile& file) {
    return std::pair(file.written.tv_sec, file.written.tv_nsec);
  });
  return files;
}

// Returns its new size.
std::uint64_t drop_log(const EndedFile& ended) {
  const Fd file = open_path(ended.path, O_RDWR | O_APPEND | O_NOFOLLOW);
  FrameReader reader;
  reader.feed(read_all(file.get()).value_or(""));
  constexpr std::string_view kNote = "[sandlock: the log was dropped to make room]\n";
  const size_t head = reader.next_size();
  if (head == 0 || head + kNote.size() >= ended.bytes ||
      ftruncate(file.get(), static_cast<off_t>(head)) != 0) {
    return ended.bytes;
  }
  write_all(file.get(), kNote);
  const std::array times{ended.written, ended.written};  // it keeps its place in the order
  futimens(file.get(), times.data());
  return head + kNote.size();
}

// For one more record of `wanted` bytes.
void make_room(const RuntimeFolder& folder, std::uint64_t wanted) {
  std::uint64_t total = wanted;
  size_t count = 1;
  for (EndedFile& file : ended_in(folder)) {
    if (file.bytes > kPageBytes && total + file.bytes > kMostBytesWithLogs)
      file.bytes = drop_log(file);
    total += std::max(file.bytes, kPageBytes);
    if (++count > kMostEnded || total > kMostEndedBytes) folder.remove(file.name, kEndedSuffix);
  }
}

}  // namespace

bool write_ended(const RuntimeFolder& folder, std::string_view name, const EndedRecord& record) {
  make_room(folder, record.log.size() + record.events.size());
  // Readers look here only once the socket is gone, which is after this.
  const std::string path = cat(name, kEndedSuffix);
  const Fd file =
      open_at(folder.fd.get(), path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
  Json head{
      {"type", "ended"}, {"outcome", write_outcome(record.outcome)}, {"events", record.events}};
  head["outcome"]["changes"].clear();  // `wait` does not show them, and they may outgrow a frame
  if (file && write_all(file.get(), encode_frame(head, 0) + record.log)) return true;
  unlinkat(folder.fd.get(), path.c_str(), 0);
  return false;
}

std::optional<EndedRecord> read_ended(std::string_view name) {
  for (const RuntimeFolder& folder : runtime_folders()) {
    const auto bytes = read_file(cat(name, kEndedSuffix), folder.fd.get());
    if (!bytes) continue;
    FrameReader reader;
    reader.feed(*bytes);
    const auto head = reader.next();
    if (!head) throw SandboxError(cat("the record of ", quote(name), " is cut short; kill it"));
    return EndedRecord{read_outcome(head->body.at("outcome")), reader.rest(),
                       head->body.value("events", "")};
  }
  return std::nullopt;
}

std::vector<EndedFile> list_ended() {
  std::vector<EndedFile> files;
  for (const RuntimeFolder& folder : runtime_folders()) {
    std::ranges::move(ended_in(folder), std::back_inserter(files));
  }
  return files;
}

bool forget_ended(std::string_view name) {
  bool found = false;
  for (const RuntimeFolder& folder : runtime_folders()) {
    found = folder.remove(name, kEndedSuffix) || found;
  }
  return found;
}

}  // namespace sandlock::protocol
