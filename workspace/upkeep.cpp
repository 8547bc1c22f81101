#include "workspace/upkeep.hpp"

#include <sys/file.h>

#include <algorithm>
#include <set>

#include "base/path.hpp"
#include "base/text.hpp"
#include "protocol/name_lock.hpp"
#include "workspace/store.hpp"
#include "workspace/workspace.hpp"

namespace sandlock::workspace {
namespace {

std::optional<Time> written_at(const std::string& path, const char* file) {
  struct stat info{};
  if (lstat(join_path(path, file).c_str(), &info) != 0) return std::nullopt;
  return Time(info.st_mtim.tv_sec, info.st_mtim.tv_nsec);
}

std::string_view state_of(const std::string& path, const Record& record) {
  const auto has = [&](const char* file) { return exists(join_path(path, file)); };
  if (!has(kKept)) return "scratch";
  if (has(kJournal) || has(kPartJournal)) return "interrupted";
  if (record.is_snapshot) return "snapshot";
  return has(kExpiring) ? "aside" : "kept";
}

std::vector<Summary> summarise_unlocked(const char* record_name) {
  std::vector<Summary> found;
  for (const std::string& path : stored_paths()) {
    const auto written = written_at(path, record_name);
    if (!written || !lock_folder(path, LOCK_SH | LOCK_NB)) continue;
    const Record record = try_record(path).value_or(Record{});
    found.push_back({base_name(path), path, state_of(path, record), record,
                     (record.is_snapshot ? *written : record.layer.started).first});
  }
  std::ranges::sort(found, {}, &Summary::name);
  return found;
}

void clear_abandoned(const std::string& path) {
  std::optional<Workspace> dead = Workspace::seize(path);
  if (!dead || exists(join_path(path, kKept))) return;
  const bool was_running = exists(join_path(path, kRunning));
  if (was_running && dead->is_unreadable()) {
    dead->keep();  // it may hold work that a newer release can read
  } else if (was_running && dead->holds_work()) {
    dead->set_aside(/*counts=*/true);
  } else {
    dead->discard();
  }
}

void remove_expired(const std::string& path) {
  std::optional<Workspace> old = Workspace::seize(path);
  if (!old || old->is_interrupted() || !exists(join_path(path, kExpiring))) return;
  if (old->names_above().empty()) old->discard();
}

std::vector<std::string> expired_among(const std::vector<std::string>& paths) {
  std::vector<std::pair<Time, std::string>> newest_first;
  for (const std::string& path : paths) {
    if (const auto since = written_at(path, kExpiring)) newest_first.emplace_back(*since, path);
  }
  std::ranges::sort(newest_first, std::greater());
  std::vector<std::string> expired;
  size_t count = 0;
  std::uint64_t bytes = 0;
  for (const auto& [since, path] : newest_first) {
    const auto size = to_number<std::uint64_t>(read_file(join_path(path, kExpiring)).value_or(""));
    const bool is_old = std::chrono::seconds(now().first - since.first) > kAsideAge;
    const bool overflows =
        size && count > 0 && (count == kMostAside || bytes + *size > kMostAsideBytes);
    if (is_old || overflows) {
      expired.push_back(path);
    } else if (size) {
      ++count;
      bytes += *size;
    }
  }
  return expired;
}

// The layers under everything that is stored, but for those with these names.
// Nothing if any may be.
std::optional<std::set<std::string>> layers_needed(const std::set<std::string>& ignored) {
  std::set<std::string> needed;
  for (const std::string& path : stored_paths()) {
    if (ignored.contains(base_name(path))) continue;
    const auto paths = foundations_of(path);
    if (!paths) return std::nullopt;
    needed.insert(paths->begin(), paths->end());
  }
  return needed;
}

}  // namespace

std::vector<Summary> list_kept() {
  return summarise_unlocked(kKept);
}

std::vector<std::string> list_expired() {
  return expired_among(stored_paths());
}

std::vector<Summary> list_abandoned() {
  return summarise_unlocked(kScratch);
}

void sweep(const std::optional<std::string>& only) {
  std::vector<std::string> paths = stored_paths();
  if (only) std::erase_if(paths, [&](const std::string& path) { return base_name(path) != only; });
  for (const std::string& path : paths) {
    if (!exists(join_path(path, kKept))) clear_abandoned(path);
  }
  if (!only) std::ranges::for_each(expired_among(paths), remove_expired);
}

void discard_unused(std::vector<Summary> snapshots) {
  constexpr size_t kMostLocks = 128;
  std::erase_if(snapshots, [](const Summary& one) { return !one.record.is_snapshot; });
  std::set<std::string> names;
  for (const Summary& one : snapshots) names.insert(one.name);
  const auto needed = layers_needed(names);
  if (!needed) return;
  std::erase_if(snapshots,
                [&](const Summary& one) { return needed->contains(one.record.layer.path); });
  // The top of a chain goes first, so that a kill leaves the rest whole.
  std::ranges::sort(snapshots, {}, [](const Summary& one) { return one.record.below.size(); });
  while (!snapshots.empty()) {
    std::vector<Workspace> seized;
    names.clear();
    for (; !snapshots.empty() && seized.size() < kMostLocks; snapshots.pop_back()) {
      auto one = Workspace::seize(snapshots.back().path);
      if (one && !one->is_unreadable()) {
        names.insert(one->name());
        seized.push_back(std::move(*one));
      }
    }
    // A sandbox may have started from one before it was locked.
    const auto still_needed = layers_needed(names);
    if (!still_needed) return;
    for (Workspace& one : seized) {
      const bool is_needed = still_needed->contains(one.record().layer.path);
      if (!is_needed && !one.is_interrupted()) one.discard();
    }
  }
}

void sweep_crashed(const protocol::RuntimeFolder& folder) {
  const std::vector<std::string> names = protocol::crashed_names(folder);
  for (const std::string& name : names) protocol::clear_crashed(folder, name);
  if (!names.empty()) sweep();
}

}  // namespace sandlock::workspace
