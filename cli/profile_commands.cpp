#include "cli/commands.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/output.hpp"
#include "cli/policy_flags.hpp"
#include "policy/profile/document.hpp"
#include "policy/profile/store.hpp"

namespace sandlock::cli {
namespace {

std::string description_of(const std::string& name) {
  try {
    const profile::Stored stored = profile::read_named(name);
    return profile::read_document(stored.text, name).description;
  } catch (const PolicyError& error) {
    return cat("BROKEN: ", error.what());
  }
}

}  // namespace

int profile_list_command(const Arguments& arguments) {
  Parser("profile list", "List your profiles and the built-in presets.").parse(arguments);
  std::vector<std::vector<std::string>> rows{{"NAME", "SOURCE", "DESCRIPTION"}};
  for (const std::string& name : profile::names()) {
    rows.push_back({name, profile::user_file(name) ? "user" : "preset", description_of(name)});
  }
  print(format_table(rows));
  return 0;
}

int profile_show_command(const Arguments& arguments) {
  Parser parser("profile show", "Print a profile as it is written, or what options add up to.");
  Arguments names;
  bool resolved = false;
  parser.positionals("PROFILE", "A profile or a preset", names, /*required=*/false);
  parser.flag("--resolved", "Follow extends, expand paths and apply the options below", resolved);
  PolicyFlags flags(parser);
  parser.parse(arguments);

  if (!resolved && arguments.size() == 1 && names.size() == 1) {
    const profile::Stored stored = profile::read_named(names.front());
    print(stored.text);
    profile::read_document(stored.text, stored.label);
    return 0;
  }
  if (arguments.empty()) throw PolicyError("name a profile; `sandlock profile list` shows them");
  flags.add_profiles(names);
  Arguments command;
  const Policy policy = flags.resolve(command);
  print(profile::to_toml(policy, command));
  return 0;
}

int profile_delete_command(const Arguments& arguments) {
  Parser parser("profile delete", "Delete your own profiles.");
  Arguments names;
  parser.positionals("PROFILE", "The profiles", names);
  parser.parse(arguments);

  Arguments paths;
  for (const std::string& name : names) {
    const auto path = profile::user_file(name);
    if (!path) {
      profile::read_named(name);
      throw PolicyError(quote(name) + " is built in, and cannot be deleted");
    }
    paths.push_back(*path);
  }
  for (const std::string& path : paths) {
    if (unlink(path.c_str()) != 0 && errno != ENOENT) fail("delete " + quote(path));
  }
  return 0;
}

}  // namespace sandlock::cli
