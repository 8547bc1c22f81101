#include "e2b/fleet/rehearsal.hpp"

#include <sys/stat.h>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "e2b/fleet/fleet.hpp"
#include "e2b/wire/notice.hpp"
#include "policy/options.hpp"

namespace sandlock::e2b {
namespace {

void require_apart(const Guest& guest, const Homes& homes) {
  const std::string neighbour = join_path(homes.path(), "neighbour");
  if (!make_folders(neighbour, S_IRWXU)) fail("create a folder beside the homes");
  try {
    guest.call_helper("ListDir", Object().text("path", neighbour));
    throw PolicyError("a sandbox can read the homes of the others");
  } catch (const Failure&) {
    remove_tree(neighbour);
  }
}

// Gives its warnings.
std::vector<std::string> try_template(const Planner& planner, const Template& source) {
  GuestPlan plan = planner.plan(new_sandbox_id(), source, {});
  plan.policy.on_exit = plan.policy.on_error = BranchAction::Abort;
  Guest guest(std::move(plan), std::make_shared<History>());
  guest.call_helper("ListDir", Object().text("path", "~"));
  require_apart(guest, planner.homes());
  std::vector<std::string> warnings = guest.sandbox().warnings();
  std::erase(warnings, kNothingToAbort);  // the abort is ours
  guest.end();
  return warnings;
}

// Gives why not, or nothing if it works.
std::optional<std::string> try_layout(Planner& planner, Layout layout, const Template& base) {
  planner.settle_for(layout);
  try {
    for (const std::string& warning : try_template(planner, base)) notice_once(warning);
    return std::nullopt;
  } catch (const std::exception& refusal) {
    return refusal.what();
  }
}

void settle_layout(Planner& planner, const Template& base) {
  const std::string obstacle = planner.obstacle_to_layer();
  const auto no_layer = obstacle.empty() ? try_layout(planner, Layout::Layer, base) : obstacle;
  if (!no_layer) return;
  const char* missing =
      "only its home and the grants take writes, its user is the server's account, it has no "
      "snapshots or forks, and a paused one ends with the server";
  const auto no_view = try_layout(planner, Layout::Home, base);
  if (!no_view) return notice(cat("a sandbox's root is no layer, so ", missing, ": ", *no_layer));
  if (planner.homes().exposed()) {
    throw PolicyError(cat("the policy grants every place that could hold the homes, and they",
                          " cannot be hidden (", *no_view,
                          "); set TMPDIR to a folder outside the grants"));
  }
  // The first cause is the one to mend, since the last layout is nobody's choice.
  if (try_layout(planner, Layout::Folder, base)) throw PolicyError(*no_view);
  notice(cat("a sandbox's home is a folder in ", planner.homes().path(),
             ", not /home/user, it has no private /tmp, ", missing, ": ", *no_view));
}

}  // namespace

void rehearse(Planner& planner, const Catalog& catalog) {
  for (const auto& [name, source] : catalog.offered()) {
    if (!source.image && !source.snapshot) {
      settle_layout(planner, source);
      continue;
    }
    try {
      for (const std::string& warning : try_template(planner, source)) notice_once(warning);
    } catch (const std::exception& error) {
      throw PolicyError(cat("template ", quote(name), ": ", error.what()));
    }
  }
}

}  // namespace sandlock::e2b
