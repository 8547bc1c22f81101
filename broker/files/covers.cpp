#include "broker/files/covers.hpp"

#include <dirent.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <cctype>
#include <ranges>

#include "base/hard_links.hpp"
#include "base/path.hpp"
#include "base/text.hpp"

namespace sandlock::broker {
namespace {

using rules::Cover;
using rules::NamedGuards;

constexpr size_t kMostSearched = 200'000;
constexpr int kDeepestSearch = 64;
constexpr size_t kMostMade = 200'000;

std::string swap_case(std::string name) {
  for (char& letter : name) {
    const auto byte = static_cast<unsigned char>(letter);
    letter = static_cast<char>(std::islower(byte) != 0 ? std::toupper(byte) : std::tolower(byte));
  }
  return name;
}

// Whether one of its entries answers to a name that the listing lacks.
bool folder_ignores_case(const Fd& folder) {
  std::set<std::string> names;
  for_each_entry(folder.get(), [&](const char* name, unsigned char) { names.insert(name); });
  const auto sample = std::ranges::find_if(
      names, [&](const std::string& name) { return !names.contains(swap_case(name)); });
  // An empty one tells nothing, so it is taken to be like the folder above.
  return sample != names.end() && open_at(folder.get(), swap_case(*sample), O_PATH | O_NOFOLLOW);
}

}  // namespace

Covers::Covers(const Context& context)
    : context_(context), brokered_(*context.brokered), folded_(brokered_.guards.folded()) {
  for (const std::string& path : brokered_.guards.paths | std::views::keys) {
    for (auto& [file, id] : find_hard_links(path)) linked_[id] = std::move(file);
  }
}

bool Covers::ignores_case(std::string path) const {
  while (path != "/") {
    path = parent_path(path);
    if (folder_ignores_case(open_inside(context_.init.root.get(), path, O_RDONLY | O_DIRECTORY))) {
      return true;
    }
  }
  return false;
}

template <class Ask>
auto Covers::ask(const std::string& path, const Ask& question) const {
  const std::string host = brokered_.map.host(path);
  const auto exact = question(brokered_.guards, host);
  const auto folded = question(folded_, lower(host));
  return folded > exact && ignores_case(path) ? folded : exact;
}

Cover Covers::by_rule(const std::string& path) const {
  return ask(path, std::mem_fn(&NamedGuards::cover_of));
}

std::optional<Covers::Birth> Covers::birth_of(int folder, const std::string& path) {
  struct statx info{};
  if (statx(folder, path.c_str(), AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_BTIME, &info) != 0) {
    return std::nullopt;
  }
  return Birth{makedev(info.stx_dev_major, info.stx_dev_minor), info.stx_ino, info.stx_btime.tv_sec,
               info.stx_btime.tv_nsec};
}

Cover Covers::by_mark(const std::string& path) const {
  if (!brokered_.find_marked_name) return Cover::Open;
  const std::string host = brokered_.map.host(path);
  auto marked = brokered_.find_marked_name(host);
  if (const std::string name = last_name(host); !marked && name != lower(name)) {
    marked = brokered_.find_marked_name(join_path(parent_path(host), lower(name)));
    if (marked && !ignores_case(path)) marked.reset();
  }
  if (!marked || brokered_.guards.lifts(host)) return Cover::Open;

  // A scaffold's or a clone's names are the sandbox's own.
  const std::string inside =
      path.substr(0, path.size() - std::min(path.size(), host.size() - marked->path.size()));
  const Fd folder = open_inside(context_.init.root.get(), parent_path(inside), O_PATH);
  auto birth = birth_of(folder.get(), last_name(inside));
  if (!birth && errno == ENOENT) birth = birth_of(folder.get(), ".");
  const std::lock_guard lock(mutex_);
  return birth && made_.contains(*birth) ? Cover::Open : marked->cover;
}

bool Covers::marks_names_in(const std::string& folder) const {
  return brokered_.find_marked_name &&
         brokered_.find_marked_name(join_path(brokered_.map.host(folder), ".env")).has_value();
}

void Covers::note_made(const Found& entry) {
  if (!marks_names_in(entry.path)) return;
  const auto birth = birth_of(entry.folder.get(), entry.name);
  const std::lock_guard lock(mutex_);
  if (birth && made_.size() < kMostMade) made_.insert(*birth);
}

Cover Covers::on(const std::string& path) const {
  return path.starts_with('/') ? std::max(by_rule(path), by_mark(path)) : Cover::Open;
}

Cover Covers::on(const Found& found) const {
  Cover cover = on(found.path);
  if (!found.ways.empty() &&
      !brokered_.guards.lifts(brokered_.map.host(join_path("/", found.path)))) {
    for (const std::string& way : found.ways) cover = std::max(cover, on(way));
  }
  if (const auto table = brokered_.redirects ? brokered_.redirects->table() : nullptr) {
    // An earlier run may have copied what is guarded now.
    const std::string original = table->inside(found.path);
    if (original != found.path && table->is_in_cache(original))
      cover = std::max(cover, by_rule(original));
  }
  if (found.is(S_IFREG) && !linked_.empty()) {
    const auto first = linked_.find({found.info.st_dev, found.info.st_ino});
    // Once the file is gone, its number may pass to another.
    if (first != linked_.end() && file_id(open_path(first->second, O_PATH).get()) == first->first) {
      cover = std::max(cover, brokered_.guards.cover_of(first->second));
    }
  }
  return cover;
}

bool Covers::is_absent(const Found& found) const {
  return on(parent_path(found.path)) == Cover::Hidden && on(found.path) == Cover::Hidden;
}

bool Covers::is_pinned(const std::string& path) const {
  return ask(path, [](const NamedGuards& guards, const std::string& host) {
    return guards.pinned.contains(host);
  });
}

bool Covers::is_on_the_way(const std::string& path) const {
  return ask(path, std::mem_fn(&NamedGuards::is_on_the_way));
}

// It enters only the folders where a guard could match.
class Covers::Search {
 public:
  explicit Search(const Covers& covers) : covers_(covers) {}

  std::optional<std::string> run(int above, const std::string& name, const std::string& from,
                                 const std::string& to, int depth) {
    const auto may_guard = [&](const std::string& path) {
      return covers_.ask(path, std::mem_fn(&NamedGuards::may_guard_below));
    };
    if (!may_guard(from) && !may_guard(to) && !covers_.marks_names_in(from)) return std::nullopt;
    const Fd folder = open_at(above, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    if (!folder && (errno == ENOTDIR || errno == ELOOP || errno == ENOENT)) return std::nullopt;
    std::vector<std::pair<std::string, unsigned char>> entries;
    const bool listed = folder && for_each_entry(folder.get(), [&](const char* entry, auto type) {
                          if (++seen_ <= kMostSearched) entries.emplace_back(entry, type);
                        });
    if (!listed || seen_ > kMostSearched || depth > kDeepestSearch) return from;
    for (const auto& [entry, type] : entries) {
      std::string old_path = join_path(from, entry);
      std::string new_path = join_path(to, entry);
      if (covers_.on(old_path) != Cover::Open) return old_path;
      const bool is_link = type == DT_LNK || (type == DT_UNKNOWN && read_link(entry, folder.get()));
      if (covers_.by_rule(new_path) != Cover::Open ||
          (is_link && covers_.is_on_the_way(new_path))) {
        return new_path;
      }
      if (type != DT_DIR && type != DT_UNKNOWN) continue;
      if (auto found = run(folder.get(), entry, old_path, new_path, depth + 1)) return found;
    }
    return std::nullopt;
  }

 private:
  const Covers& covers_;
  size_t seen_ = 0;
};

std::optional<std::string> Covers::find_in_folder(const Found& folder,
                                                  const std::string& to) const {
  return Search(*this).run(folder.folder.get(), folder.name, folder.path, to, 0);
}

}  // namespace sandlock::broker
