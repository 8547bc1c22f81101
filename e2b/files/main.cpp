// sandlock-files CALL HOME START: carries out file calls for `sandlock serve`, inside a sandbox.
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/fd.hpp"
#include "e2b/files/calls.hpp"

namespace {

using namespace sandlock::e2b;

struct Method {
  std::string_view name;
  void (*run)(const Call&);
};

constexpr auto kMethods = std::to_array<Method>({
    {"Stat", stat_entry},
    {"ListDir", list_folder},
    {"MakeDir", make_folder},
    {"Move", move_entry},
    {"Remove", remove_entry},
    {"AddUser", add_user},
    {"AddLinks", add_links},
    {"Download", download},
    {"Upload", upload},
    {"WatchDir", stream_events},
    {"CreateWatcher", collect_events},
});

}  // namespace

int main(int argc, char** argv) {
  const auto* method = std::ranges::find(kMethods, argc == 4 ? argv[1] : "", &Method::name);
  if (method == kMethods.end()) {
    sandlock::write_all(STDERR_FILENO, "sandlock-files is a part of `sandlock serve`\n");
    return 2;
  }
  // Both become errors, which can be reported and cleaned up after.
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
  try {
    const Places places{argv[2], argv[3]};
    Channel channel;
    while (const auto frame = channel.receive()) {
      method->run({channel, places, Fields::parse(frame->payload)});
      Channel::end();
    }
    return 0;
  } catch (...) {
    Channel::fail();
    return 1;
  }
}
