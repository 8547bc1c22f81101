#include "mcp/serving.hpp"

#include <unistd.h>

#include "base/process.hpp"
#include "base/signals.hpp"
#include "base/text.hpp"
#include "client/waiting.hpp"
#include "mcp/server.hpp"
#include "mcp/tools.hpp"
#include "mcp/wording.hpp"
#include "policy/handover.hpp"
#include "policy/options.hpp"

namespace sandlock::mcp {
namespace {

void tell_user(const std::vector<std::string>& notes) {
  for (const std::string& note : notes)
    write_all(STDERR_FILENO, cat("sandlock: ", escape(note), '\n'));
}

Session open_session(std::string_view settings_descriptor) {
  std::string name;
  Policy policy =
      read_handover(settings_descriptor, "mcp", [&](std::string_view key, std::string_view value) {
        if (key == "name") name = value;
        if (key == "program") setenv("SANDLOCK_PROGRAM", std::string(value).c_str(), /*replace=*/1);
        return key == "name" || key == "program";
      });
  return {std::move(policy), name};
}

// Its threads may be stuck on the client, so they are never joined.
[[noreturn]] void finish(Session& session) try {
  tell_user(session.close());
  _exit(0);
} catch (const std::exception& error) {
  tell_user({error.what()});
  _exit(kStatusFailure);
}

}  // namespace

void serve(std::string_view settings_descriptor) try {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);  // an emulator's pid must stay ours until we reap it
  Session session = open_session(settings_descriptor);
  // Each layer of a chain holds some, and the user's may be long.
  if (session.policy().from_snapshot || session.policy().workspace) raise_descriptor_limit();
  const Fd signals = make_signalfd({SIGINT, SIGTERM, SIGHUP});
  tell_user(session.sandbox()->warnings());

  Tools tools;
  add_command_tools(tools, session);
  add_terminal_tools(tools, session);
  if (has_workspace(session.policy())) add_workspace_tools(tools, session);
  client::Flag is_over;
  Server server(std::move(tools), describe_sandbox(session.policy()), [&](std::string_view line) {
    if (!write_all(STDOUT_FILENO, line)) is_over.set(true);
  });
  const client::Watches ends{{signals.get(), POLLIN, 0}, {is_over.fd(), POLLIN, 0}};
  std::thread([&] {
    try {
      server.take_lines(STDIN_FILENO);
    } catch (const std::exception& error) {
      tell_user({error.what()});
    }
    is_over.set(true);
  }).detach();
  client::await(ends);
  finish(session);
} catch (const std::exception& error) {
  tell_user({error.what()});
  _exit(kStatusFailure);
}

}  // namespace sandlock::mcp
