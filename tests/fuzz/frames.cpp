// Control frames, and the messages inside them.
#include "protocol/codec.hpp"
#include "protocol/values.hpp"
#include "sandlock/error.hpp"
#include "support/fuzz.hpp"

namespace {

using namespace sandlock::protocol;

// Whatever a reader accepts must survive being written and read again.
template <class Read, class Write>
void round_trip(const Json& json, const Read& read, const Write& write) {
  Json written;
  try {
    written = write(read(json));
  } catch (const std::exception&) {
    return;
  }
  must(write(read(written)) == written);
}

void read_frames(std::string_view first, std::string_view second) {
  FrameReader reader;
  try {
    for (const std::string_view part : {first, second}) {
      reader.feed(part);
      while (auto frame = reader.next()) {
        must(frame->body["type"] == frame->type());
        const auto body_of = [](const std::string& bytes) { return parse_json(bytes.substr(4)); };
        round_trip(
            frame->body, [](const Json& body) { return decode_request({body}); },
            [&](const Request& request) { return body_of(encode_request(request, {})); });
        round_trip(
            frame->body, [](const Json& body) { return decode_reply({body}); },
            [&](const Reply& reply) { return body_of(encode_reply(reply, {}).bytes); });
        round_trip(frame->body["outcome"], read_outcome, write_outcome);
        round_trip(frame->body["policy"], read_policy,
                   [](const sandlock::Policy& policy) { return write_policy(policy); });
      }
    }
  } catch (const sandlock::SandboxError&) {
    return;
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  const std::string_view text = as_text(data, size);
  read_frames(text.substr(0, size / 2), text.substr(size / 2));
  // As a body too, so that mutations need not keep a length right.
  const std::array<char, 4> length{0, static_cast<char>(size >> 16U), static_cast<char>(size >> 8U),
                                   static_cast<char>(size)};
  read_frames({length.data(), length.size()}, text);
  return 0;
}
