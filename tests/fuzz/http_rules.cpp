// A request's path, and the texts of HTTP rules and secrets.
#include "policy/http_rules.hpp"

#include "base/text.hpp"
#include "sandlock/error.hpp"
#include "support/fuzz.hpp"

namespace {

using namespace sandlock;

// What is sent would be judged the same again, and neither reading can climb.
void check_path(std::string_view text) {
  const HttpPath path = HttpPath::parse(text);
  const HttpPath again = HttpPath::parse(path.exact);
  must(again.exact == path.exact && again.loose == path.loose);
  for (const std::string& reading : {path.exact, path.loose}) {
    must(reading.starts_with('/') && reading.find("//") == reading.npos);
    must((reading + '/').find("/../") == reading.npos);
  }
}

void check_host(std::string_view text) {
  for (const auto& place : {HostPort::parse(text), HostPort::of_url(text)}) {
    must(!place || HostPort::parse(place->text()) == place);
  }
}

void survive(const auto& parse, std::string_view text) try {
  parse(text);
} catch (const PolicyError& error) {
  must(escape(error.what()) == error.what());
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  const std::string_view text = as_text(data, size);
  survive(check_path, text);
  survive(check_host, text);
  survive(parse_http_pattern, text);
  survive(parse_http_auth, text);
  survive(parse_secret, text);
  survive(parse_credential, text);
  return 0;
}
