// The handlers. Each is called once the client is known, and throws what it refuses.
#pragma once

#include <string_view>

#include "e2b/fleet/fleet.hpp"
#include "e2b/http/exchange.hpp"
#include "e2b/server/replays.hpp"
#include "e2b/server/site.hpp"

namespace sandlock::e2b {

// One request to the REST API that manages sandboxes.
struct ControlCall {
  Exchange& exchange;
  Fleet& fleet;
  const Site& site;
  Replays& replays;
  std::string body{};
  bool is_second_version = false;

  [[nodiscard]] Fields fields() const { return Fields::parse(body.empty() ? "{}" : body); }
  // Answers 201 with what `make` gives, or gave for the same Idempotency-Key.
  void create_once(const std::function<std::string()>& make) const;
};

void serve_control(ControlCall call);
// What a client needs to use a sandbox.
std::string credentials(const Site& site, const Lease& lease);

// The reports.
void list_sandboxes(const ControlCall& call);
void show_sandbox(const ControlCall& call, Lease& lease);
void show_logs(const ControlCall& call, Lease& lease);
void show_metrics(const ControlCall& call, Lease& lease);
void show_all_metrics(const ControlCall& call);

struct PageItem {
  std::int64_t position = 0;  // the lowest comes first
  std::function<std::string()> write;
};
// Sends the page that was asked for.
void respond_with_page(Exchange& exchange, std::vector<PageItem> items, bool is_paged);

// Snapshots and forks.
void make_snapshot(const ControlCall& call, Lease& lease);
void fork_sandbox(const ControlCall& call, Lease& lease);
void list_snapshots(const ControlCall& call);
// `name` is as in the path.
void delete_snapshot(const ControlCall& call, const std::string& name);
void find_template(const ControlCall& call, const std::string& name);

// POST /process.Process/METHOD
void serve_process(Exchange& exchange, Guest& guest, const std::string& method);
// POST /filesystem.Filesystem/METHOD
void serve_filesystem(Exchange& exchange, Guest& guest, const std::string& method);
// GET and POST /files
void serve_download(Exchange& exchange, const Guest& guest);
void serve_upload(Exchange& exchange, const Guest& guest);
// POST /execute, and /contexts with what lies below it.
void serve_execute(Exchange& exchange, Guest& guest);
void serve_contexts(Exchange& exchange, Guest& guest);

}  // namespace sandlock::e2b
