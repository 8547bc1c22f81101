// `diff`, `snapshot` and `restore`. There is no tool to commit.
#include "base/path.hpp"
#include "base/text.hpp"
#include "client/site.hpp"
#include "mcp/excerpt.hpp"
#include "mcp/tools.hpp"
#include "workspace/patch.hpp"
#include "workspace/still.hpp"

namespace sandlock::mcp {
namespace {

constexpr size_t kLongestLabel = 100;

// As the changes name it; empty for all of them.
std::string changed_path(std::string_view path, const std::string& folder) {
  if (path.starts_with('/') && is_within(path, folder)) path.remove_prefix(folder.size());
  std::vector<std::string> names;
  for (const std::string_view name : split(path, '/')) {
    if (!name.empty() && name != ".") names.emplace_back(name);
  }
  return join(names, "/");
}

Reply show_changes(Session& session, const Call& call) {
  const std::shared_ptr<Sandbox> sandbox = session.sandbox();
  Excerpt text;
  workspace::read_still(
      sandbox->name(), client::site_of(*sandbox).dial_lasting(), [&](workspace::Workspace& layer) {
        const std::string wanted = changed_path(call.text("path"), layer.record().folder);
        workspace::Plan plan = layer.plan();
        std::erase_if(plan.steps, [&](const workspace::Step& step) {
          const bool is_gits = ('/' + step.path + '/').find("/.git/") != std::string::npos;
          return is_gits || !is_within('/' + step.path, '/' + wanted);
        });
        for (const Change& change : plan.changes())
          text.add(cat(change.kind, "  ", escape(change.path), '\n'));
        make_patches(layer.record(), layer.main_side(), plan, /*with_data=*/false,
                     [&](const workspace::FilePatch& patch) {
                       if (call.stop.stop_requested()) throw Cancelled();
                       text.add(patch.text);
                     });
      });
  const std::string shown = text.text();
  return {shown.empty() ? "[no changes]" : shown};
}

std::string label_of(const Call& call) {
  std::string label = call.text("name");
  if (label.empty() || label.size() > kLongestLabel) {
    throw PolicyError(cat("a name has from 1 to ", kLongestLabel, " bytes"));
  }
  return label;
}

}  // namespace

void add_workspace_tools(Tools& tools, Session& session) {
  using enum Parameter::Type;
  tools.push_back(
      {"diff",
       "List what you have added, modified and deleted in the workspace, and show the patch.",
       {{"path", Text, "Only this file or folder of the workspace", "."}},
       std::bind_front(show_changes, std::ref(session)),
       /*only_reads=*/true});
  tools.push_back({"snapshot",
                   "Record the workspace's files as they are now, to restore later.",
                   {{"name", Text, "Any name; it replaces an earlier snapshot of that name"}},
                   [&session](const Call& call) {
                     session.snapshot(label_of(call));
                     return Reply{"[taken]"};
                   }});
  tools.push_back({"restore",
                   "Put the workspace's files back as they were in a snapshot. Every process and "
                   "terminal is ended, and scratch files are lost.",
                   {{"name", Text, "The snapshot's name"}},
                   [&session](const Call& call) {
                     session.restore(label_of(call));
                     return Reply{"[restored]"};
                   }});
}

}  // namespace sandlock::mcp
