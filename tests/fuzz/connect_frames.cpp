// A Connect request is refused, or is exactly one frame; and no value in it crashes a decoder.
#include <cstdint>
#include <cstdlib>

#include "e2b/wire/encoding.hpp"
#include "e2b/wire/envelope.hpp"
#include "e2b/wire/failure.hpp"
#include "e2b/wire/paths.hpp"
#include "fuzz/pieces.hpp"

namespace {

using namespace sandlock::e2b;

void read_fields(const Fields& request) {
  const std::string bytes = from_base64(request.object("input").text("stdin"));
  if (from_base64(to_base64(bytes)) != bytes) std::abort();
  const Places places{"/home/user", "/start"};
  const std::string path = places.resolve(request.text("path"));
  if (!path.starts_with('/') || path.find("/../") != std::string::npos) std::abort();
  const TextMap variables = request.object("process").text_map("envs");
  if (Fields::parse(Object().text_map("envs", variables).str()).text_map("envs") != variables) {
    std::abort();
  }
  parse_query(request.text("query"));
  if (request.has("time")) format_time(parse_time(request.text("time")));
  static_cast<void>(request.object("process").number("pid", 0, INT32_MAX));
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  try {
    const std::string message = read_only_message(in_pieces(input, 1 + size % 7), 1U << 16U);
    if (encode_envelope(Flag::Message, message) != input) std::abort();
    read_fields(Fields::parse(message));
  } catch (const Failure&) {
    return 0;
  }
  return 0;
}
