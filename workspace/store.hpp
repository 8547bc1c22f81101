// The folders that hold a user's workspaces and snapshots, one folder each.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "workspace/record.hpp"

namespace sandlock::workspace {

// A workspace's state is the names of its files, so that a rename changes it even on a full disk.
// Its record has one of these three names, which says what a sweep does once its holder has died.
inline constexpr const char* kScratch = "scratch.json";  // removes it
inline constexpr const char* kRunning = "running.json";  // sets it aside
inline constexpr const char* kKept = "workspace.json";   // nothing
// Its plan is renamed when a commit first changes the folder. An empty one stands for a new scan.
inline constexpr const char* kPlan = "plan.json";
inline constexpr const char* kJournal = "journal.json";
inline constexpr const char* kPartJournal = "part.json";  // beside the plan, for a commit of some
// It goes by itself one day. The file holds its size, if that counts.
inline constexpr const char* kExpiring = "expiring";

bool exists(const std::string& path, int folder = AT_FDCWD);
bool is_private(const std::string& path);
// The real path of a folder that may not exist yet.
std::string future_path(const std::string& path);

// Best first. Both outlive a reboot. `kind` is "workspaces" or "images".
std::vector<std::string> store_paths(std::string_view kind = "workspaces");
// The real paths of all of them.
std::vector<std::string> all_stores();
// Never inside `project`, where any sandbox that is granted the project could rewrite it. Throws.
std::string make_store(const std::string& project, std::string_view kind = "workspaces");
// What the stores hold.
std::vector<std::string> stored_paths(std::string_view kind = "workspaces");

// Empty if the folder is gone, or if it is locked and `flags` say not to wait.
Fd lock_folder(const std::string& path, int flags);
// Whole or not at all. False, with errno set, on failure.
[[nodiscard]] bool store_file(int folder, const std::string& name, std::string_view content);

// Of the workspace at `path`, whatever its state. The first throws.
Record read_record(const std::string& path);
std::optional<Record> try_record(const std::string& path);
// The layers and the image's tree that it needs. Nothing if its record cannot be read, as a newer
// release's cannot: it may then need any.
std::optional<std::vector<std::string>> foundations_of(const std::string& path);

enum class Unreadable : std::uint8_t { Counts, Ignored };
// The workspaces, live ones too, and the snapshots that need a layer or a tree in `folder`.
std::vector<std::string> names_standing_on(const std::string& folder,
                                           Unreadable unreadable = Unreadable::Counts);

}  // namespace sandlock::workspace
