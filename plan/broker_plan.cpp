#include "plan/broker_plan.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"

namespace sandlock::plan {
namespace {

std::string make_folder_in(const std::string& scratch, const char* name, mode_t mode) {
  std::string path = join_path(scratch, name);
  check(mkdir(path.c_str(), mode), cat("create ", quote(path)));
  return path;
}

// As against the user's grant of the host's folder of that name.
bool is_of_place(const view::Draft& draft, const rules::Grant& grant) {
  return grant.optional && draft.private_places.contains(grant.path);
}

}  // namespace

std::string brokered_tmpdir(const std::string& scratch) {
  return make_folder_in(scratch, "tmp", S_IRWXU);
}

std::string make_empty_folder(const std::string& scratch) {
  return make_folder_in(scratch, "empty", S_IRUSR | S_IXUSR);
}

view::Brokered plan_guards_by_name(const Policy& policy, view::Draft& draft, view::Guards& guards,
                                   const project::Project* project) {
  view::Brokered brokered{
      .guards = guards.apply_by_name(),
      .map = draft.map,
      .checks_exec = draft.adjustable || !policy.fs_denied.empty() || !policy.fs_hidden.empty()};
  if (project != nullptr) brokered.find_marked_name = project->marked_names();
  return brokered;
}

void drop_closed_places(view::Draft& draft, const view::Guards& guards) {
  const auto is_closed = [&](const std::string& path) {
    return guards.cover_of(draft.map.host(path)) >= rules::Cover::Hidden;
  };
  std::erase_if(draft.grants, [&](const rules::Grant& grant) {
    return is_of_place(draft, grant) && is_closed(grant.path);
  });
  std::erase_if(draft.private_places, is_closed);
}

void redirect_places(view::Draft& draft, const std::string& scratch, view::Brokered& brokered) {
  if (draft.private_places.empty() && draft.view.mounts.empty()) return;
  brokered.redirects = std::make_shared<view::Redirects>(scratch);
  brokered.redirects->add(std::exchange(draft.view.mounts, {}));
  const auto table = brokered.redirects->table();
  for (const std::string& folder : table->places | std::views::keys) {
    brokered.guards.own.push_back(folder);
  }
  brokered.guards.own.push_back(scratch);
  // A grant of a place must never fall on the host's folder of that name.
  brokered.own_terminals = draft.private_places.contains("/dev/pts");
  std::erase_if(draft.grants, [&](const rules::Grant& grant) {
    if (brokered.own_terminals && rules::is_terminal_device(grant.path)) return true;
    return is_of_place(draft, grant) && table->leaves_alone(grant.path);
  });
  for (rules::Grant& grant : draft.grants) {
    if (is_of_place(draft, grant)) grant.path = table->map.host(grant.path);
  }
}

}  // namespace sandlock::plan
