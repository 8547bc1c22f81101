#include "protocol/ended.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include "base/text.hpp"
#include "protocol/frame.hpp"
#include "protocol/messages.hpp"
#include "sandlock/error.hpp"

namespace sandlock::protocol {

bool write_ended(const RuntimeFolder& folder, std::string_view name, const EndedRecord& record) {
  // Readers look here only once the socket is gone, which is after this.
  const std::string path = cat(name, kEndedSuffix);
  const Fd file =
      open_at(folder.fd.get(), path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
  Json head{{"type", "ended"}, {"outcome", write_outcome(record.outcome)}};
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
    return EndedRecord{read_outcome(head->body.at("outcome")), reader.rest()};
  }
  return std::nullopt;
}

bool forget_ended(std::string_view name) {
  bool found = false;
  for (const RuntimeFolder& folder : runtime_folders()) {
    found = unlinkat(folder.fd.get(), cat(name, kEndedSuffix).c_str(), 0) == 0 || found;
  }
  return found;
}

}  // namespace sandlock::protocol
