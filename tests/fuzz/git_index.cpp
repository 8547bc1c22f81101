// An index of git's that the workload wrote.
#include "git/index.hpp"
#include "git/object_id.hpp"
#include "support/fuzz.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  using namespace sandlock::git;
  for (const size_t id_size : {kSha1Size, kSha256Size}) {
    std::string whole;
    parse_index(as_text(data, size), id_size, [&](const Tracked& file) {
      must(file.id.size() == id_size && file.path.find('\0') == std::string_view::npos);
      whole.append(file.path).append(file.id);
    });
    std::string in_pieces;
    std::string_view left = as_text(data, size);
    const auto fill = [&](std::span<char> buffer) {
      const size_t given = left.copy(buffer.data(), buffer.size());
      left.remove_prefix(given);
      return given;
    };
    const auto note = [&](const Tracked& file) { in_pieces.append(file.path).append(file.id); };
    stream_index(fill, id_size, note, 1 + size % 97);
    must(in_pieces == whole);
    must(blob_id(as_text(data, size), id_size).size() == id_size);
  }
  return 0;
}
