// An index of git's that the workload wrote.
#include "git/index.hpp"
#include "git/object_id.hpp"
#include "support/fuzz.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  using namespace sandlock::git;
  for (const size_t id_size : {kSha1Size, kSha256Size}) {
    parse_index(as_text(data, size), id_size, [&](const Tracked& file) {
      must(file.id.size() == id_size && file.path.find('\0') == std::string_view::npos);
    });
    must(blob_id(as_text(data, size), id_size).size() == id_size);
  }
  return 0;
}
