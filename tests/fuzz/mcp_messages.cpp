// A client's lines to the MCP server, and a workload's output on its way to the model.
#include "base/text.hpp"
#include "mcp/excerpt.hpp"
#include "mcp/server.hpp"
#include "support/fuzz.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  using namespace sandlock;
  using namespace sandlock::mcp;
  using enum Parameter::Type;
  const std::string_view text = as_text(data, size);

  const auto repeat = [](const Call& call) {
    Excerpt excerpt;
    for (int round = 0; round < call.number("times"); ++round) excerpt.add(call.text("text"));
    must(is_utf8(excerpt.text()) && excerpt.text().size() < kMostShown + 100);
    return Reply{excerpt.text()};
  };
  const std::vector<Parameter> parameters{
      {"text", Text, ""}, {"times", Number, "", 1, 0, 200}, {"keys", Texts, "", Json::array()}};
  Server server({{"repeat", "", parameters, repeat}}, "", [](std::string_view line) {
    must(line.find('\n') == line.size() - 1 && Json::parse(line).contains("id"));
  });
  for (const std::string_view line : split(text, '\n')) server.take(line);
  must(is_utf8(excerpt_of(text)));
  return 0;
}
