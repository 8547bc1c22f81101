#include "cli/policy_flags.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "cli/report.hpp"
#include "sandlock/error.hpp"

namespace sandlock::cli {

using profile::Source;

PolicyFlags::PolicyFlags(Parser& parser) {
  parser.group("Profiles");
  parser.option(
      "-p,--profile", "PROFILE", "Start from a profile or a preset; repeatable",
      [this](const std::string& name) { sources_.push_back({Source::Kind::Name, name}); });
  parser.option(
      "--profile-file", "FILE", "The same, from any file",
      [this](const std::string& path) { sources_.push_back({Source::Kind::File, path}); });
  for (const Option& option : policy_options()) {
    parser.group(option.group);
    if (option.name == "uid") {
      parser.option("--user", "UID:GID", "The identity seen inside, never with capabilities",
                    [this](const std::string& text) {
                      const auto ids = split(text, ':');
                      if (ids.size() != 2) throw PolicyError("write UID:GID, as in 1000:1000");
                      find_option("uid")->set(policy_, ids[0]);
                      find_option("gid")->set(policy_, ids[1]);
                    });
    } else if (!option.flags.empty()) {
      parser.option(option.flags, option.value_name, option.help,
                    [this, &option](const std::string& text) { set(option, text); });
    }
  }
}

void PolicyFlags::set(const Option& option, const std::string& text) {
  option.set(policy_, text);
  if (option.kind != ValueKind::Switch) return;
  std::erase(switched_off_, &option);
  if (text == "false") switched_off_.push_back(&option);
}

void PolicyFlags::add_profiles(const Arguments& names) {
  auto at = sources_.begin();
  for (const std::string& name : names) at = sources_.insert(at, {Source::Kind::Name, name}) + 1;
}

Policy PolicyFlags::resolve(Arguments& argv) const {
  if (policy_.net_local && policy_.net_private) {
    throw PolicyError("--net-local shares the host's ports, and --net-private does not; give one");
  }
  if (sources_.empty()) return policy_;
  profile::Profile loaded = profile::load(sources_, policy_);
  for (const Option* option : switched_off_) option->set(loaded.policy, "false");
  if (!loaded.policy.private_home) loaded.policy.home_caches = policy_.home_caches;
  if (argv.empty()) argv = std::move(loaded.command);
  note_profiles(loaded);
  return std::move(loaded.policy);
}

}  // namespace sandlock::cli
