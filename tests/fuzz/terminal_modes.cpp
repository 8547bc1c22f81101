// A program's output.
#include "base/terminal_modes.hpp"
#include "support/fuzz.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  using sandlock::TerminalModes;
  const std::string_view output = as_text(data, size);
  TerminalModes whole;
  whole.feed(output);
  must(whole.unfinished() <= size);

  TerminalModes piecemeal;
  for (size_t at = 0; at < size; ++at) piecemeal.feed(output.substr(at, 1));
  must(piecemeal.replay() == whole.replay() && piecemeal.undo() == whole.undo());

  // We write these to the user's terminal, so they must be short and end every sequence.
  for (const std::string& ours : {whole.replay(), whole.region(), whole.undo()}) {
    TerminalModes fresh;
    fresh.feed(ours);
    must(fresh.unfinished() == 0 && ours.size() < 1024);
  }
  whole.feed(whole.undo());
  must(!whole.alternate_screen() && whole.replay().empty() && whole.undo().empty());
  return 0;
}
