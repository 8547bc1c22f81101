#include "policy/profile/keys.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "policy/lacking.hpp"

namespace sandlock::profile {
namespace {

constexpr std::string_view kSections = "program filesystem network http limits syscalls config";
constexpr std::string_view kTopKeys = "version description extends without_namespaces";
constexpr std::string_view kUnsupportedSections = "determinism";

bool listed(std::string_view list, std::string_view word) {
  const auto all = words(list);
  return std::ranges::find(all, word) != all.end();
}

std::vector<std::string> names_in(std::string_view section) {
  std::vector<std::string> names;
  if (section.empty()) {
    for (const auto list : {kSections, kTopKeys}) {
      for (const std::string_view word : words(list)) names.emplace_back(word);
    }
  }
  if (section == "program") names = {"exec", "args"};
  for (const Option& option : policy_options()) {
    if (section_of(option.profile_key) == section) names.emplace_back(name_of(option.profile_key));
  }
  return names;
}

// The key that is meant by one from another section, a flag's name or a name from the SDKs.
std::string_view key_elsewhere(std::string_view name) {
  if (name == "exec") return "program.exec";
  if (name == "args") return "program.args";
  std::string flag = cat("--", name);
  std::ranges::replace(flag, '_', '-');
  for (const Option& option : policy_options()) {
    if (name == name_of(option.profile_key) || name == option.name || flag == option.label()) {
      return option.profile_key;
    }
  }
  return {};
}

}  // namespace

const Option* option_for(std::string_view key) {
  const auto options = policy_options();
  const auto found = std::ranges::find(options, key, &Option::profile_key);
  return found == options.end() ? nullptr : &*found;
}

bool is_unsupported(std::string_view key) {
  return listed(kUnsupportedSections, section_of(key)) || find_lacking(key) != nullptr;
}

bool is_section(std::string_view name) {
  return listed(kSections, name) || listed(kUnsupportedSections, name);
}

std::string unknown_key(std::string_view section, std::string_view name, bool is_table) {
  const std::string what = cat(section.empty() && is_table ? "unknown section " : "unknown key ",
                               quote(name), section.empty() ? "" : cat(" in [", section, ']'));
  if (listed(kTopKeys, name)) return what + "; it belongs at the top, before any section";
  if (const auto key = key_elsewhere(name); !key.empty()) {
    return cat(what, "; did you mean ", quote(name_of(key)), " in [", section_of(key), "]?");
  }
  const auto known = names_in(section);
  const std::string near = suggestion(name, known);
  return what + (near.empty() ? "; the choices are " + join(known, ", ") : near);
}

}  // namespace sandlock::profile
