// The server is a program of its own, so that its libraries cost `sandlock run` nothing.
#include <unistd.h>

#include <array>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/policy_flags.hpp"
#include "policy/options.hpp"

namespace sandlock::cli {
namespace {

constexpr std::uint16_t kDefaultPort = 7382;

}  // namespace

int serve_command(const Arguments& arguments) {
  // They go through a descriptor: --env may hold secrets, and every user can read argv.
  std::string settings;
  const auto add = [&](std::string_view name, const auto& value) {
    settings += cat(name, '=', value, '\0');
  };
  add("version", 1);
  add("port", kDefaultPort);

  Parser parser("serve", "Run sandboxes for the E2B SDKs, on 127.0.0.1");
  parser.option("--port", "N", cat("The port (", kDefaultPort, "); 0 picks a free one"),
                [&](const std::string& text) {
                  const auto port = to_number<std::uint16_t>(text);
                  if (!port) throw PolicyError(quote(text) + " is not a port from 0 to 65535");
                  add("port", *port);
                });
  parser.option("--key-file", "PATH", "Read the API key from a file, not from E2B_API_KEY",
                [&](const std::string& path) { add("key_file", path); });
  const PolicyFlags flags(parser);
  parser.parse(arguments);

  Arguments profile_command;
  const Policy policy = flags.resolve(profile_command);
  validate_policy(policy);
  if (policy.image || policy.from_snapshot || policy.workspace) {
    throw PolicyError(
        "`serve` takes no --image, --from or --workspace; use --chroot and --workdir");
  }
  for (const Option& option : policy_options()) {
    for (const std::string& value : option.get(policy)) add(option.name, value);
  }
  add("program", own_program());
  const std::string server = find_helper("sandlock-serve");
  const Fd file = make_memfd("settings", settings);
  const std::string inherited = cat(check(dup(file.get()), "pass on the settings"));
  const std::array<const char*, 3> argv{server.c_str(), inherited.c_str(), nullptr};
  execv(server.c_str(), const_cast<char* const*>(argv.data()));
  fail("run " + quote(server));
}

}  // namespace sandlock::cli
