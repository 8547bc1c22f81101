#include "e2b/fleet/catalog.hpp"

#include <algorithm>
#include <ranges>

#include "base/text.hpp"
#include "e2b/wire/failure.hpp"
#include "e2b/wire/notice.hpp"
#include "image/store.hpp"
#include "policy/checks.hpp"
#include "policy/profile/profile.hpp"
#include "sandlock/error.hpp"
#include "workspace/workspace.hpp"

namespace sandlock::e2b {
namespace {

bool is_profile(const std::string& name) {
  return std::ranges::count(profile::names(), name) > 0;
}

}  // namespace

Catalog::Catalog(const Shelf& shelf, const Template& base, const std::vector<std::string>& offers)
    : shelf_(shelf) {
  offer("base", base);
  for (const std::string& text : offers) {
    const size_t equals = text.find('=');
    if (equals == std::string::npos) {
      offer(text, {.snapshot = text});
    } else {
      offer(text.substr(0, equals), {.image = text.substr(equals + 1)});
    }
  }
}

void Catalog::offer(const std::string& name, Template source) {
  check_sandbox_name(name);
  if (offered_.contains(name)) {
    throw PolicyError(cat("--template: there is one named ", quote(name), " already",
                          name == "base" ? "; --image and --from change it" : ""));
  }
  if (source.image) {
    const auto tell = [](const std::string& text, bool is_step) {
      if (is_step) notice(text);
    };
    source.image =
        images_.emplace_back(image::obtain(*source.image, {.progress = tell})).reference();
  }
  offered_.emplace(name, std::move(source));
}

bool Catalog::is_reserved(const std::string& name) const {
  return offered_.contains(name) || name == kInterpreterTemplate || is_profile(name);
}

Template Catalog::find(Order& order, bool takes_images) const {
  const std::string& name = order.template_name;
  if (offered_.contains(name)) return offered_.at(name);
  Template source = offered_.at("base");
  // Only a listed name is loaded, so that a request cannot name a file.
  if (is_profile(name)) {
    source.profile = name;
    return source;
  }
  if (name == kInterpreterTemplate) {
    // Without it, `run_code` says what is missing.
    if (takes_images && workspace::Workspace::is_kept(name)) return {.snapshot = name};
    return source;
  }
  if (auto snapshot = shelf_.find_snapshot(name)) {
    order.variables.merge(snapshot->variables);
    return snapshot->source;
  }
  std::vector<std::string> names = profile::names();
  std::ranges::copy(offered_ | std::views::keys, std::back_inserter(names));
  refuse(cat("the template ", quote(name), " is not 'base' or a profile (see `sandlock profile ",
             "list`), a snapshot, or one that --template offers", suggestion(name, names)));
}

}  // namespace sandlock::e2b
