// A multipart body reads the same however it is cut into pieces.
#include "e2b/wire/multipart.hpp"

#include <cstdint>
#include <cstdlib>

#include "base/text.hpp"
#include "e2b/wire/failure.hpp"
#include "fuzz/pieces.hpp"

namespace {

using namespace sandlock::e2b;

// The first line of the input is the Content-Type.
std::string read_parts(std::string_view input, size_t piece_size) {
  const std::string_view type = input.substr(0, input.find('\n'));
  input.remove_prefix(std::min(input.size(), type.size() + 1));
  std::string parts;
  try {
    MultipartReader reader(in_pieces(input, piece_size),
                           header_parameter(type, "boundary").value_or(""));
    while (const auto part = reader.next_part()) {
      parts += sandlock::cat('[', part->name, '|', part->filename, ']');
      for (auto piece = reader.read(); !piece.empty(); piece = reader.read()) parts += piece;
    }
  } catch (const Failure& failure) {
    return failure.what();
  }
  return parts;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const std::string whole = read_parts(input, SIZE_MAX);
  if (read_parts(input, 1) != whole || read_parts(input, 13) != whole) std::abort();
  return 0;
}
