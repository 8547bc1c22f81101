// What outlives the server: paused sandboxes, and the snapshots that clients have made.
//
//   ID/paused.json       the folder is locked by the server that has the sandbox
//   snapshot-HASH.json   every server of the user's offers it
//
// Each names a snapshot in the store of workspaces, which goes once nothing needs it.
#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.hpp"
#include "e2b/plan/planner.hpp"
#include "e2b/wire/encoding.hpp"

namespace sandlock::e2b {

struct Identity {
  std::string id;
  std::string token;          // for its commands and files
  std::string traffic_token;  // for its ports
  Time started_at;
};

struct PausedSandbox {
  Identity identity;
  Template source;
  Order order;
  Time paused_at;
  bool resumes_on_traffic = false;
};

struct ClientSnapshot {
  std::string name;  // NAME:TAG
  bool is_named = false;
  std::string sandbox_id;
  std::chrono::system_clock::time_point made_at;  // exact, since it orders the list
  Template source;
  TextMap variables;
};

// A name with no tag has the usual one.
std::string with_tag(const std::string& name);

// Failures throw.
class Shelf {
 public:
  // No snapshot is removed while one of these lives, in any server.
  class Pin {
   public:
    explicit Pin(Shelf& shelf);
    Pin(const Pin&) = delete;
    Pin& operator=(const Pin&) = delete;
    ~Pin();

   private:
    Shelf& shelf_;
    Fd lock_;
  };

  // `project` is the server's --workdir, if it has one.
  explicit Shelf(const std::string& project);

  [[nodiscard]] const std::string& path() const { return path_; }
  // For the store of workspaces.
  [[nodiscard]] std::string new_snapshot_name() const;
  [[nodiscard]] bool owns(const std::optional<std::string>& snapshot) const;
  // Removes those that no record names and nothing stands on, now or when the last Pin goes.
  void tidy() noexcept;

  // `lock` is empty the first time, and must then be held for as long as the sandbox is ours.
  void put(const PausedSandbox& paused, Fd& lock) const;
  void take_down(const std::string& id, Fd& lock) const;
  // Those that no server has, each with its lock.
  [[nodiscard]] std::vector<std::pair<PausedSandbox, Fd>> adopt() const;

  void put(const ClientSnapshot& snapshot) const;
  [[nodiscard]] std::optional<ClientSnapshot> find_snapshot(const std::string& name) const;
  [[nodiscard]] std::vector<ClientSnapshot> snapshots() const;
  // False if there is none.
  [[nodiscard]] bool remove_snapshot(const std::string& name) const;

 private:
  [[nodiscard]] std::vector<std::string> entries() const;
  void discard_unneeded() const;

  std::string path_;
  std::string prefix_;
  std::atomic<bool> is_untidy_ = false;
};

}  // namespace sandlock::e2b
