// Turns overlayfs's layers into a plan.
#include <algorithm>
#include <iterator>
#include <set>

#include "base/glob.hpp"
#include "base/path.hpp"
#include "workspace/plan.hpp"
#include "workspace/stack.hpp"

namespace sandlock::workspace {
namespace {

// What an entry inherits from its folder.
struct Context {
  bool opaque = false;    // what the layer does not name is deleted
  bool moved_in = false;  // the folder was put there from outside, so old ctimes prove nothing
  std::optional<Node> folder;
  Time since;  // when the sandboxes stopped seeing what the project has at this path
};

class Scan {
 public:
  Scan(const Record& record, Side side)
      : record_(record),
        upper_(record, side),
        lower_(record.lower(side), S_IRUSR | S_IXUSR),
        contested_(record.contested.begin(), record.contested.end()) {}

  Plan run() {
    visit(".", {});
    // Once a moved file is edited, nothing tells which of the displaced ones it was.
    const bool has_edited_move = !std::ranges::includes(displaced_, withheld_moves_);
    // An orphan was either renamed inside, which keeps its mtime, or deleted outside.
    for (Step& step : plan_.steps) {
      if (step.after && orphans_.contains(step.path) && !displaced_.contains(step.after->mtime)) {
        step.contested = true;
      }
      if (contested_.contains(step.path)) step.contested = step.changed;
      if (is_stranded(step) || (has_edited_move && step.before && !step.before->is_folder())) {
        plan_.stranded.push_back(step.path);
      }
    }
    return std::move(plan_);
  }

 private:
  static bool is_recent(Time time, const Context& context) {
    // Some file systems keep whole seconds.
    return time.second == 0 ? time.first >= context.since.first : time >= context.since;
  }

  // A rename stamps the ctime alone of what it moves, and both times of where it lands.
  static bool was_moved(const Node& node, const Context& context) {
    const std::optional<Node>& parent = context.folder;
    return parent && is_recent(node.ctime, context) && node.ctime != node.mtime &&
           is_recent(parent->ctime, context) && parent->ctime == parent->mtime;
  }

  // `cp -p` keeps the time and size too, but only a move leaves overlayfs's mark, and then only on
  // a file with one name.
  [[nodiscard]] bool is_stranded(const Step& step) const {
    if (!step.before || step.before->is_folder()) return false;
    const auto twin = withheld_files_.find({step.before->mtime, step.before->size});
    return twin != withheld_files_.end() && (twin->second || !step.after || step.before->links > 1);
  }

  [[nodiscard]] bool is_excepted(const Guards& guards, const Step& step) const {
    const std::string host = join_path(record_.folder, step.path);
    const bool is_folder = step.after && step.after->is_folder();
    return std::ranges::any_of(guards.exceptions, [&](const std::string& pattern) {
      return pattern_covers(pattern, host) || (is_folder && pattern_passes(pattern, host));
    });
  }

  [[nodiscard]] bool is_guarded(const Guards& guards, const Step& step) const {
    const bool is_link = step.after && S_ISLNK(step.after->mode);
    for (const std::string& alias : guards.aliases) {
      const std::string full = join_path(alias, step.path);
      for (const std::string& guard : guards.patterns) {
        // A link on the way to a guarded path would let the workload choose what lies there.
        if (pattern_covers(guard, full) || (is_link && pattern_passes(guard, full)))
          return !is_excepted(guards, step);
      }
    }
    return false;
  }

  static bool same_access(const Entry& ours, const Entry& theirs) {
    return ours.node.mode == theirs.node.mode && read_attributes(ours) == read_attributes(theirs);
  }

  // Opening a file for writing copies it up, whether or not anything is written.
  static bool is_untouched(const Entry& ours, const Entry& theirs) {
    return ours.node.mtime == theirs.node.mtime && ours.node.links == 1 &&
           ours.node.gid == theirs.node.gid && (theirs.node.mode & S_IRUSR) != 0 &&
           same_content(ours, theirs) && same_access(ours, theirs);
  }

  // Nothing if the path is the same on both sides. Updates `context` for what the path holds.
  std::optional<Step> compare(const std::string& path, Context& context) {
    const std::optional<Stack::Found> found = upper_.find(path);
    const Entry* ours = found && !found->entry.is_whiteout() ? &found->entry : nullptr;
    const std::optional<Entry> theirs = lower_.find(path);
    if (found && !context.opaque) context.since = found->first->started;
    if (ours == nullptr && !theirs) return std::nullopt;

    Step step{path};
    if (ours != nullptr) step.after = ours->node;
    if (theirs) step.before = theirs->node;
    if (ours != nullptr && theirs && ours->node.is_folder() && theirs->node.is_folder()) {
      step.changed = !same_access(*ours, *theirs);
      if (step.changed) step.attributes = list_attributes(*theirs);
    } else if (ours != nullptr && theirs && is_untouched(*ours, *theirs)) {
      return std::nullopt;
    }

    if (theirs) {
      step.contested = step.changed && (context.moved_in || is_recent(theirs->node.ctime, context));
      context.moved_in = context.moved_in || was_moved(theirs->node, context);
      if (!theirs->node.is_folder()) displaced_.insert(theirs->node.mtime);
    } else if (found && found->copied_up && context.folder &&
               is_recent(context.folder->ctime, context)) {
      orphans_.insert(path);
    }
    context.opaque = context.opaque || !found || found->opaque;
    context.folder = step.before;
    return step;
  }

  static bool is_too_deep(const std::string& path) {
    return std::ranges::count(path, '/') >= static_cast<std::ptrdiff_t>(Tree::kDeepest);
  }

  void note_withheld(const std::string& path) {
    const std::optional<Stack::Found> found = upper_.find(path);
    if (!found) return;
    const Node& node = found->entry.node;
    if (!node.is_folder() && node.size > 0) {
      withheld_files_[{node.mtime, node.size}] |= found->copied_up;
      if (found->copied_up && !lower_.find(path)) withheld_moves_.insert(node.mtime);
    }
    if (!node.is_folder() || is_too_deep(path)) return;
    for (const std::string& name : upper_.names(path)) note_withheld(child_path(path, name));
  }

  // False if the path stays in the folder because of a guard, or of its depth.
  bool visit(const std::string& path, Context context) {
    const std::optional<Step> step = compare(path, context);
    if (!step) return true;
    const auto forbids_it = [&](const Guards& guards) { return is_guarded(guards, *step); };
    if (path != "." && std::ranges::any_of(record_.guards, forbids_it)) {
      plan_.withheld.push_back(path);
      note_withheld(path);
      return !step->before;
    }
    if (is_too_deep(path) && ((step->after && step->after->is_folder()) ||
                              (step->before && step->before->is_folder()))) {
      plan_.too_deep.push_back(path);
      return !step->before;
    }
    const auto position = std::ssize(plan_.steps);
    plan_.steps.push_back(*step);

    std::vector<std::string> ours;
    std::vector<std::string> theirs;
    if (step->after && step->after->is_folder()) ours = upper_.names(path);
    if (step->before && step->before->is_folder() && context.opaque) theirs = lower_.names(path);
    std::vector<std::string> names;
    std::ranges::set_union(ours, theirs, std::back_inserter(names));
    bool emptied = true;
    for (const std::string& name : names) {
      if (!visit(child_path(path, name), context)) emptied = false;
    }
    if (!emptied && step->removes()) plan_.steps.erase(plan_.steps.begin() + position);
    return emptied;
  }

  const Record& record_;
  Stack upper_;
  Tree lower_;
  std::set<std::string_view> contested_;
  Plan plan_;
  std::set<std::string> orphans_;  // copied up from a folder that has changed and lacks them
  std::set<Time> displaced_;       // the mtimes of the files that the plan deletes or replaces
  std::set<Time> withheld_moves_;  // the mtimes of the withheld files that came from elsewhere
  // By mtime and size, which a move keeps: whether it was copied up.
  std::map<std::pair<Time, std::int64_t>, bool> withheld_files_;
};

}  // namespace

std::vector<Change> Plan::changes() const {
  std::vector<Change> list;
  for (const Step& step : steps) {
    const char kind = step.after ? 'M' : 'D';
    if (step.changed) list.push_back({step.before ? kind : 'A', step.path});
  }
  return list;
}

Plan scan_layer(const Record& record, Side side) {
  return Scan(record, side).run();
}

Plan overrule_conflicts(const Record& record, const Plan& plan) {
  std::map<std::string_view, bool> changed;
  for (const Step& step : plan.steps) changed.emplace(step.path, step.changed);
  Plan fresh = scan_layer(record);
  Plan forced{.withheld = std::move(fresh.withheld), .too_deep = std::move(fresh.too_deep)};
  std::set<std::string> removed;
  for (Step& step : fresh.steps) {
    // Any other difference is work done outside since, which was never named as a conflict.
    const auto known = changed.find(step.path);
    if (known == changed.end() && !removed.contains(parent_path(step.path))) continue;
    if (step.removes()) {
      removed.insert(step.path);
    } else if (known != changed.end() && step.before && step.before->is_folder()) {
      step.changed = step.changed && known->second;
    }
    step.contested = false;
    forced.steps.push_back(std::move(step));
  }
  return forced;
}

}  // namespace sandlock::workspace
