#include "e2b/fleet/shelf.hpp"

#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "e2b/http/secrets.hpp"
#include "e2b/wire/failure.hpp"
#include "e2b/wire/notice.hpp"
#include "workspace/store.hpp"
#include "workspace/upkeep.hpp"

namespace sandlock::e2b {
namespace {

using workspace::lock_folder;

constexpr std::int64_t kRecordVersion = 1;
constexpr const char* kPausedFile = "paused.json";
constexpr std::string_view kSnapshotPrefix = "snapshot-";

std::string snapshot_file(const std::string& name) {
  return cat(kSnapshotPrefix, to_hex(sha256(with_tag(name))), ".json");
}

Object begin_record(const Template& source) {
  Object record;
  record.number("version", kRecordVersion)
      .text("profile", source.profile)
      .text("snapshot", source.snapshot.value_or(""));
  return record;
}

// Nothing if there is no such file.
std::optional<Fields> read_stored(const std::string& path) {
  const auto text = read_file(path);
  if (!text && errno == ENOENT) return std::nullopt;
  if (!text) fail("read " + quote(path));
  Fields record = Fields::parse(*text);
  if (record.number("version", 0, INT64_MAX) != kRecordVersion) {
    throw SandboxError(quote(path) + " was written by a newer sandlock");
  }
  return record;
}

Template source_of(const Fields& record) {
  return {.profile = record.text("profile"), .snapshot = record.text("snapshot")};
}

PausedSandbox read_paused(const std::string& id, const Fields& record) {
  PausedSandbox paused{
      {id, record.text("token"), record.text("trafficToken"), parse_time(record.text("startedAt"))},
      source_of(record),
      read_order(record.object("order")),
      parse_time(record.text("pausedAt")),
      record.flag("resumesOnTraffic").value_or(false)};
  if (paused.identity.token.empty() || paused.identity.traffic_token.empty()) {
    throw SandboxError("its record has no tokens");
  }
  return paused;
}

std::optional<ClientSnapshot> read_snapshot(const std::string& path) {
  const auto record = read_stored(path);
  if (!record) return std::nullopt;
  const std::chrono::nanoseconds made_at(record->number("madeAtNs", 0, INT64_MAX).value_or(0));
  return ClientSnapshot{record->text("name"),      record->flag("isNamed").value_or(false),
                        record->text("sandboxID"), std::chrono::system_clock::time_point(made_at),
                        source_of(*record),        record->text_map("envVars")};
}

}  // namespace

std::string with_tag(const std::string& name) {
  return name.find(':') == std::string::npos ? name + ":default" : name;
}

Shelf::Pin::Pin(Shelf& shelf) : shelf_(shelf), lock_(lock_folder(shelf.path_, LOCK_SH)) {
  if (!lock_) fail("lock " + quote(shelf.path_));
}

Shelf::Pin::~Pin() {
  lock_.reset();
  // A failure may have left a snapshot that nothing names.
  if (shelf_.is_untidy_ || std::uncaught_exceptions() > 0) shelf_.tidy();
}

Shelf::Shelf(const std::string& project)
    : path_(workspace::make_store(project, "serve")),
      // Servers with different shelves can share a store.
      prefix_(cat("e2b-", to_hex(sha256(path_).substr(0, 4)), '-')) {}

std::string Shelf::new_snapshot_name() const {
  return prefix_ + random_hex(6);
}

bool Shelf::owns(const std::optional<std::string>& snapshot) const {
  return snapshot && snapshot->starts_with(prefix_);
}

std::vector<std::string> Shelf::entries() const {
  std::vector<std::string> names;
  const Fd folder = open_path(path_, O_RDONLY | O_DIRECTORY);
  if (!for_each_entry(folder.get(), [&](const char* name, auto) { names.emplace_back(name); })) {
    fail("list " + quote(path_));
  }
  return names;
}

// A record that cannot be read stops this, since it may name any of them.
void Shelf::discard_unneeded() const {
  std::vector<workspace::Summary> stored = workspace::list_kept();
  std::erase_if(stored, [&](const workspace::Summary& one) { return !owns(one.name); });
  if (stored.empty()) return;
  std::set<std::string> named;
  for (const std::string& name : entries()) {
    const std::string path = join_path(path_, name);
    if (!name.starts_with(kSnapshotPrefix) && !workspace::is_private(path)) continue;
    const auto record =
        read_stored(name.starts_with(kSnapshotPrefix) ? path : join_path(path, kPausedFile));
    if (record) named.insert(record->text("snapshot"));
  }
  std::erase_if(stored, [&](const workspace::Summary& one) { return named.contains(one.name); });
  if (!stored.empty()) workspace::discard_unused(std::move(stored));
}

void Shelf::tidy() noexcept try {
  is_untidy_ = true;
  const Fd lock = lock_folder(path_, LOCK_EX | LOCK_NB);
  while (lock && is_untidy_.exchange(false)) discard_unneeded();
} catch (const std::exception& error) {
  notice(cat("cannot remove the snapshots that are no longer needed: ", error.what()));
}

void Shelf::put(const PausedSandbox& paused, Fd& lock) const {
  const Identity& identity = paused.identity;
  const std::string folder = join_path(path_, identity.id);
  // Another server that starts may clear the folder away before we have locked it.
  for (int tries = 0; !lock; ++tries) {
    if (tries == 8 || !make_folders(folder, S_IRWXU)) fail("create " + quote(folder));
    lock = lock_folder(folder, LOCK_EX);
  }
  const std::string record = begin_record(paused.source)
                                 .text("token", identity.token)
                                 .text("trafficToken", identity.traffic_token)
                                 .text("startedAt", format_time(identity.started_at))
                                 .text("pausedAt", format_time(paused.paused_at))
                                 .flag("resumesOnTraffic", paused.resumes_on_traffic)
                                 .object("order", write_order(paused.order))
                                 .str();
  if (!workspace::store_file(lock.get(), kPausedFile, record)) fail("write in " + quote(folder));
}

void Shelf::take_down(const std::string& id, Fd& lock) const {
  if (!lock) return;
  if (!remove_tree(join_path(path_, id))) fail("remove the record of sandbox " + quote(id));
  lock.reset();
}

std::vector<std::pair<PausedSandbox, Fd>> Shelf::adopt() const {
  std::vector<std::pair<PausedSandbox, Fd>> adopted;
  for (const std::string& id : entries()) {
    Fd lock = lock_folder(join_path(path_, id), LOCK_EX | LOCK_NB);
    if (!lock) continue;
    try {
      if (const auto record = read_stored(cat(path_, '/', id, '/', kPausedFile))) {
        adopted.emplace_back(read_paused(id, *record), std::move(lock));
      } else {
        take_down(id, lock);
      }
    } catch (const std::exception& error) {
      notice(cat("the paused sandbox ", quote(id), " is left as it is: ", error.what()));
    }
  }
  std::ranges::sort(adopted, {}, [](const auto& one) { return one.first.identity.started_at; });
  return adopted;
}

void Shelf::put(const ClientSnapshot& snapshot) const {
  const std::string record =
      begin_record(snapshot.source)
          .text("name", snapshot.name)
          .flag("isNamed", snapshot.is_named)
          .text("sandboxID", snapshot.sandbox_id)
          .number("madeAtNs", std::chrono::nanoseconds(snapshot.made_at.time_since_epoch()).count())
          .text_map("envVars", snapshot.variables)
          .str();
  if (!workspace::store_file(open_path(path_, O_PATH).get(), snapshot_file(snapshot.name),
                             record)) {
    fail("write in " + quote(path_));
  }
}

std::optional<ClientSnapshot> Shelf::find_snapshot(const std::string& name) const {
  return read_snapshot(join_path(path_, snapshot_file(name)));
}

std::vector<ClientSnapshot> Shelf::snapshots() const {
  std::vector<ClientSnapshot> found;
  for (const std::string& name : entries()) {
    if (!name.starts_with(kSnapshotPrefix)) continue;
    if (auto snapshot = read_snapshot(join_path(path_, name)))
      found.push_back(std::move(*snapshot));
  }
  return found;
}

bool Shelf::remove_snapshot(const std::string& name) const {
  if (unlink(join_path(path_, snapshot_file(name)).c_str()) == 0) return true;
  if (errno != ENOENT) fail("remove snapshot " + quote(name));
  return false;
}

}  // namespace sandlock::e2b
