// `prune`: everything that sandlock stores, and which of it can go.
#include <unistd.h>

#include <algorithm>
#include <functional>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "image/store.hpp"
#include "policy/profile/cache.hpp"
#include "project/private_home.hpp"
#include "protocol/ended.hpp"
#include "protocol/name_lock.hpp"
#include "workspace/upkeep.hpp"
#include "workspace/workspace.hpp"

namespace sandlock::cli {
namespace {

struct StoredItem {
  std::string_view kind;
  std::string name;
  std::string path;        // that holds its data
  bool is_needed = false;  // it goes only when it is named
  std::function<void()> remove;
};

using Items = std::vector<StoredItem>;

void find_ended(Items& items) {
  for (const protocol::EndedFile& file : protocol::list_ended()) {
    items.push_back({"ended", file.name, file.path, false,
                     [name = file.name] { protocol::forget_ended(name); }});
  }
}

void find_crashed(Items& items) {
  for (protocol::RuntimeFolder& found : protocol::runtime_folders()) {
    const auto folder = std::make_shared<protocol::RuntimeFolder>(std::move(found));
    for (const std::string& name : protocol::crashed_names(*folder)) {
      const Fd lock = open_at(folder->fd.get(), cat(name, protocol::kLockSuffix), O_RDONLY);
      items.push_back({"crashed", name, protocol::recorded_tmpdir(lock.get()), false,
                       [folder, name] { protocol::clear_crashed(*folder, name); }});
    }
  }
}

void find_workspaces(Items& items) {
  for (const workspace::Summary& scratch : workspace::list_abandoned()) {
    items.push_back({"scratch", scratch.name, scratch.record.layer.path, false,
                     [name = scratch.name] { workspace::sweep(name); }});
  }
  // What stands on a snapshot comes before it, so that a whole chain can be named at once.
  std::vector<workspace::Summary> all = workspace::list_kept();
  std::ranges::stable_sort(all, std::greater(), [](auto& one) { return one.record.below.size(); });
  const std::vector<std::string> expired = workspace::list_expired();
  for (const workspace::Summary& kept : all) {
    if (kept.state == "aside" && std::ranges::count(expired, kept.path) > 0) {
      items.push_back(
          {"aside", kept.name, kept.record.layer.path, false, [] { workspace::sweep(); }});
      continue;
    }
    const bool is_plain = kept.state != "snapshot" && kept.state != "aside";
    items.push_back({is_plain ? "workspace" : kept.state, kept.name, kept.record.layer.path, true,
                     [name = kept.name] { workspace::Workspace::discard(name, /*force=*/false); }});
  }
}

void find_images(Items& items) {
  for (const image::Listed& one : image::list()) {
    const bool is_named = !one.references.empty();
    items.push_back({"image", is_named ? one.references.front() : one.id, one.folder,
                     is_named || !one.needed_by.empty(), [id = one.id] { image::remove(id); }});
  }
}

bool is_orphan(const std::string& project) {
  return access(project.c_str(), F_OK) != 0 && errno == ENOENT;
}

void find_caches(Items& items) {
  for (const auto& [path, project] : profile::project_folders(profile::Store::Caches)) {
    items.push_back({"cache", project, path, !is_orphan(project), [folder = path] {
                       if (!remove_tree(folder)) fail(cat("remove all of ", quote(folder)));
                     }});
  }
}

void find_homes(Items& items) {
  for (const auto& [path, owner] : profile::project_folders(profile::Store::Homes)) {
    items.push_back({"home", owner, path, !is_orphan(owner),
                     [store = path] { project::PrivateHome::remove(store); }});
  }
}

// A new store adds its function here.
constexpr std::array kStores{find_ended,  find_crashed, find_workspaces,
                             find_images, find_caches,  find_homes};

// All of them, before anything is removed.
void require_known(const Items& items, const Arguments& names) {
  std::vector<std::string> known;
  known.reserve(items.size());
  for (const StoredItem& item : items) known.push_back(item.name);
  for (const std::string& name : names) {
    if (std::ranges::count(known, name) > 0) continue;
    throw PolicyError(cat("nothing that is stored is named ", quote(name),
                          " (see `sandlock prune --dry-run`)", suggestion(name, known)));
  }
}

}  // namespace

int prune_command(const Arguments& arguments) {
  Parser parser("prune", "List what sandlock has stored, and remove what it no longer needs.");
  Arguments names;
  bool dry_run = false;
  parser.positionals("NAME", "Remove these and nothing else, even kept work", names,
                     /*required=*/false);
  parser.flag("-n,--dry-run", "Remove nothing", dry_run);
  parser.parse(arguments);

  Items items;
  for (const auto& find : kStores) find(items);
  require_known(items, names);

  int status = 0;
  std::vector<std::vector<std::string>> rows{{"KIND", "NAME", "SIZE", "RESULT"}};
  for (const StoredItem& item : items) {
    const bool is_named = std::ranges::count(names, item.name) > 0;
    if (!names.empty() && !is_named) continue;
    const std::string size = rough_size(workspace::disk_usage(item.path));
    const char* result = "kept";
    try {
      if (is_named || !item.is_needed) {
        if (!dry_run) item.remove();
        result = dry_run ? "would be removed" : "removed";
      }
    } catch (const Error& error) {
      complain(error.what());
      status = kStatusFailure;
    }
    rows.push_back({std::string(item.kind), item.name, size, result});
  }
  if (!dry_run && names.empty()) {
    workspace::sweep();
    image::sweep();
  }
  print(format_table(rows));
  return status;
}

}  // namespace sandlock::cli
