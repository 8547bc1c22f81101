#include "policy/profile/draft.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "policy/lacking.hpp"
#include "sandlock/error.hpp"

namespace sandlock::profile {

void Draft::set(const Option& option, std::string_view text) {
  option.set(options, text);
  if (option.kind != ValueKind::Switch) return;
  std::erase(switched_off, &option);
  if (text == "false") switched_off.push_back(&option);
}

void Draft::set(std::string_view name, std::string_view text) {
  if (name == "profile" || name == "profile_file") {
    const auto kind = name == "profile" ? Source::Kind::Name : Source::Kind::File;
    return sources.push_back({kind, std::string(text)});
  }
  if (const auto* lacking = find_lacking(name))
    throw PolicyError(describe_lacking(name, lacking->advice));
  const Option* option = find_option(name);
  if (option == nullptr) {
    std::vector<std::string> known;
    for (const Option& each : policy_options()) known.emplace_back(each.name);
    throw PolicyError(cat("there is no option ", quote(name), suggestion(name, known)));
  }
  try {
    set(*option, text);
  } catch (const PolicyError& error) {
    throw PolicyError(cat(name, ": ", error.what()));
  }
}

Profile Draft::resolve() const {
  if (sources.empty()) return {.policy = options};
  const bool may_be_project = std::ranges::count(switched_off, find_option("as_project")) == 0;
  Profile loaded = load(sources, options, may_be_project);
  for (const Option* option : switched_off) option->set(loaded.policy, "false");
  if (!loaded.policy.private_home) loaded.policy.home_caches = options.home_caches;
  return loaded;
}

}  // namespace sandlock::profile
