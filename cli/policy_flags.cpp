#include "cli/policy_flags.hpp"

#include "base/text.hpp"
#include "policy/options.hpp"
#include "sandlock/error.hpp"

namespace sandlock::cli {

PolicyFlags::PolicyFlags(Parser& parser) {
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
    } else if (option.kind == ValueKind::Switch) {
      parser.flag(option.flags, option.help, policy_.*std::get<bool Policy::*>(option.member));
    } else if (!option.flags.empty()) {
      parser.option(option.flags, option.value_name, option.help,
                    [this, &option](const std::string& text) { option.set(policy_, text); });
    }
  }
}

Policy PolicyFlags::resolve(Arguments& /*argv*/) const {
  return policy_;
}

}  // namespace sandlock::cli
