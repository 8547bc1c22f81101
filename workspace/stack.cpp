#include "workspace/stack.hpp"

#include <set>

#include "base/path.hpp"

namespace sandlock::workspace {

Stack::Stack(const Record& record, Side side) : side_(side), layers_(record.layers(side)) {
  Folder& root = folders_["."];
  for (const Layer& layer : layers_) {
    root.layers.push_back(trees_.size());
    trees_.emplace_back(layer.upper(side), S_IRUSR | S_IXUSR);
  }
}

std::optional<Stack::Found> Stack::search(const std::string& path, Folder& merged) {
  const Folder& above = folder(parent_path(path));
  std::optional<Found> found;
  for (const size_t index : above.layers) {
    std::optional<Entry> entry = trees_[index].find(path);
    if (!entry) continue;
    const bool was_cut = found && found->opaque;
    const bool is_folder = entry->node.is_folder();
    if (is_folder && !was_cut) merged.layers.push_back(index);
    const bool cuts = was_cut || !is_folder || has_overlay_mark(*entry, "opaque");
    const bool copied_up = has_overlay_mark(*entry, "origin");
    const Layer* layer = &layers_[index];
    found = found ? Found{std::move(found->entry), found->top, layer, cuts, copied_up}
                  : Found{std::move(*entry), layer, layer, cuts, copied_up};
  }
  merged.hides = above.hides || (found && found->opaque);
  return found;
}

const Stack::Folder& Stack::folder(const std::string& path) {
  if (const auto known = folders_.find(path); known != folders_.end()) return known->second;
  Folder merged;
  search(path, merged);
  return folders_[path] = std::move(merged);
}

std::optional<Stack::Found> Stack::find(const std::string& path) {
  Folder unused;
  return search(path, unused);
}

std::vector<std::string> Stack::names(const std::string& path) {
  std::set<std::string> all;
  for (const size_t index : folder(path).layers) {
    for (std::string& name : trees_[index].names(path)) all.insert(std::move(name));
  }
  return {all.begin(), all.end()};
}

std::optional<int> Stack::parent_of(const Found& found, const std::string& path) {
  return trees_[found.top - layers_.data()].folder(parent_path(path));
}

}  // namespace sandlock::workspace
