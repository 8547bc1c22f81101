#include "cli/policy_flags.hpp"

#include "base/text.hpp"
#include "cli/report.hpp"
#include "sandlock/error.hpp"

namespace sandlock::cli {

PolicyFlags::PolicyFlags(Parser& parser) {
  parser.group("Profiles");
  parser.option("-p,--profile", "PROFILE", "Start from a profile or a preset; repeatable",
                [this](const std::string& name) { draft_.set("profile", name); });
  parser.option("--profile-file", "FILE", "Start from a profile in any file",
                [this](const std::string& path) { draft_.set("profile_file", path); });
  for (const Option& option : policy_options()) {
    parser.group(option.group);
    if (option.name == "uid") {
      parser.option("--user", "UID:GID", "The identity seen inside, never with capabilities",
                    [this](const std::string& text) {
                      const auto ids = split(text, ':');
                      if (ids.size() != 2) throw PolicyError("write UID:GID, as in 1000:1000");
                      draft_.set(*find_option("uid"), ids[0]);
                      draft_.set(*find_option("gid"), ids[1]);
                    });
    } else if (!option.flags.empty()) {
      parser.option(option.flags, option.value_name, option.help,
                    [this, &option](const std::string& text) { draft_.set(option, text); });
    }
  }
}

void PolicyFlags::add_profiles(const Arguments& names) {
  auto at = draft_.sources.begin();
  for (const std::string& name : names) {
    at = draft_.sources.insert(at, {profile::Source::Kind::Name, name}) + 1;
  }
}

Policy PolicyFlags::resolve(Arguments& argv) const {
  if (draft_.options.net_local && draft_.options.net_private) {
    throw PolicyError("--net-local shares the host's ports, and --net-private does not; give one");
  }
  profile::Profile loaded = draft_.resolve();
  if (argv.empty()) argv = std::move(loaded.command);
  note_profiles(loaded);
  return std::move(loaded.policy);
}

}  // namespace sandlock::cli
