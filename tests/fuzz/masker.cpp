// However a body is cut into pieces and pauses, it is masked as if it had come whole.
#include "proxy/secrets/masker.hpp"

#include "proxy/http/http1_reader.hpp"
#include "support/fuzz.hpp"

namespace {

using namespace sandlock::proxy;

std::string masked(std::string_view body, Masker::Framing framing, size_t step, bool pauses) {
  Masker masker({{"secret", "HIDDEN"}}, framing);
  std::string output;
  for (size_t at = 0; at < body.size(); at += step) {
    output += masker.add(body.substr(at, step));
    if (pauses) output += masker.release_harmless();
  }
  return output + masker.finish();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  using enum Masker::Framing;
  const std::string_view body = as_text(data, size);
  for (const Masker::Framing framing : {None, WebSocket, Grpc}) {
    try {
      const std::string whole = masked(body, framing, size, false);
      must(whole == masked(body, framing, 1 + size % 7, size % 2 == 0));
      if (framing == None) must(whole.size() == size && whole.find("secret") == whole.npos);
    } catch (const Malformed&) {
      must(framing != None);
    }
  }
  return 0;
}
