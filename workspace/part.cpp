// Splitting a plan, to commit some of it.
#include <algorithm>
#include <map>
#include <set>

#include "base/path.hpp"
#include "base/text.hpp"
#include "sandlock/error.hpp"
#include "workspace/plan.hpp"

namespace sandlock::workspace {
namespace {

// As a step has it.
std::string plain_path(const Record& record, std::string path) {
  if (is_within(path, record.folder)) path = rebase(path, record.folder, ".");
  if (path.empty() || path.starts_with('/')) return path;
  std::string plain = ".";
  for (const std::string_view name : split(path, '/')) {
    if (!name.empty() && name != ".") plain = child_path(plain, name);
  }
  return plain;
}

// The member of `chosen` at or above a path, if there is one.
std::optional<std::string> find_holder(const std::set<std::string>& chosen, std::string path) {
  for (; !chosen.contains(path); path = parent_path(path)) {
    if (path == ".") return std::nullopt;
  }
  return path;
}

bool leaves_folder(const Step& step) {
  return step.after && step.after->is_folder();
}

}  // namespace

Plan select_part(const Record& record, const Plan& plan, std::span<const std::string> paths) {
  std::set<std::string> chosen;
  for (const std::string& path : paths) chosen.insert(plain_path(record, path));
  std::set<std::string> reached;  // what changes, and the folders above it
  for (const Step& step : plan.steps) {
    if (!step.changed || !find_holder(chosen, step.path)) continue;
    for (std::string path = step.path; reached.insert(path).second;) path = parent_path(path);
  }
  for (const std::string& path : chosen) {
    if (reached.contains(path)) continue;
    throw PolicyError(
        cat("nothing has changed at ", quote(path), "; give paths as `sandlock diff` lists them"));
  }

  Plan part;
  for (Step step : plan.steps) {
    if (!find_holder(chosen, step.path)) {
      if (!reached.contains(step.path) || !leaves_folder(step)) continue;
      if (step.before && step.before->is_folder()) step.changed = false;
    }
    part.steps.push_back(std::move(step));
  }
  for (const std::string& path : plan.stranded) {
    if (find_holder(chosen, path)) part.stranded.push_back(path);
  }
  return part;
}

Plan subtract_part(const Record& record, Plan plan, const Plan& part) {
  std::set<std::string_view> applied;
  std::set<std::uint64_t> unlinked;
  for (const Step& step : part.steps) {
    if (step.changed) applied.insert(step.path);
    if (step.before && !step.before->is_folder()) unlinked.insert(step.before->inode);
  }
  std::erase_if(plan.stranded, [&](const std::string& path) { return applied.contains(path); });
  std::erase_if(plan.steps, [&](const Step& step) {
    return applied.contains(step.path) && !leaves_folder(step);
  });
  Tree project(record.folder, S_IRUSR | S_IXUSR);
  for (Step& step : plan.steps) {
    const bool is_done = applied.contains(step.path);
    // Removing one name of a file has stamped the ctime of its others.
    const bool lost_a_name = step.before && unlinked.contains(step.before->inode);
    const auto present = is_done || lost_a_name ? project.find(step.path) : std::nullopt;
    if (!present) continue;
    if (is_done) {
      step = {step.path, present->node, step.after, /*changed=*/false};
    } else if (step.before) {
      step.before->ctime = present->node.ctime;
    }
  }
  return plan;
}

}  // namespace sandlock::workspace
