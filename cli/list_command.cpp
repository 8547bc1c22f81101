#include <algorithm>

#include "base/path.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "protocol/codec.hpp"
#include "protocol/ended.hpp"
#include "protocol/survey.hpp"
#include "protocol/values.hpp"
#include "workspace/upkeep.hpp"

namespace sandlock::cli {
namespace {

constexpr size_t kWidestCommand = 80;

// As --publish takes them.
std::string name_ports(const protocol::Summary& entry) {
  constexpr size_t kMostPorts = 4;
  std::vector<std::string> names;
  for (const auto& one : entry.ports.value_or(std::vector<protocol::ListeningPort>())) {
    const std::uint16_t host_port = one.host_port.value_or(one.port);
    const std::string name = cat(host_port == one.port ? "" : cat(host_port, ':'), one.port,
                                 one.protocol == "tcp" ? "" : '/' + one.protocol);
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  if (names.size() > kMostPorts) {
    names.resize(kMostPorts);
    names.emplace_back("...");
  }
  return names.empty() ? "-" : join(names, ",");
}

class Listing {
 public:
  // `more` holds the fields that only this kind of entry has.
  void add(const protocol::Summary& entry, const protocol::Json& more = protocol::Json::object()) {
    json_.emplace_back(protocol::write_summary(entry)).update(more);
    const auto cell = [](const auto& value) { return value ? cat(*value) : "-"; };
    const char* tty = entry.tty.value_or(false) ? "yes" : "no";
    std::string command = join(entry.command, " ");
    if (command.size() > kWidestCommand) command = command.substr(0, kWidestCommand) + "...";
    rows_.push_back({entry.name, cell(entry.pid), entry.state, cell(entry.processes),
                     entry.tty ? tty : "-", cell(entry.started_at), name_ports(entry), command});
  }

  [[nodiscard]] std::string json() const { return protocol::display(json_, 2) + '\n'; }
  [[nodiscard]] std::string table() const { return format_table(rows_); }

 private:
  protocol::Json json_ = protocol::Json::array();
  std::vector<std::vector<std::string>> rows_{
      {"NAME", "PID", "STATE", "PROCS", "TTY", "STARTED", "PORTS", "COMMAND"}};
};

void list_stored(Listing& listing) {
  workspace::sweep();
  for (const workspace::Summary& kept : workspace::list_kept()) {
    const workspace::Record& record = kept.record;
    protocol::Json more{{"workdir", protocol::write_bytes(record.folder)}};
    if (!record.base.empty()) more["from"] = record.base;
    if (!record.root.empty()) more["image"] = last_name(parent_path(record.root));
    listing.add({.name = kept.name,
                 .state = std::string(kept.state),
                 .started_at = utc_text(kept.started_at),
                 .tty = false,
                 .processes = 0},
                more);
  }
  for (const protocol::EndedFile& ended : protocol::list_ended()) {
    listing.add({.name = ended.name, .state = "ended", .processes = 0},
                {{"ended_at", utc_text(ended.written.tv_sec)}});
  }
}

}  // namespace

int list_command(const Arguments& arguments) {
  Parser parser("list", "List the live sandboxes.");
  bool json = false;
  bool all = false;
  parser.flag("--json", "Print an array of objects", json);
  parser.flag("-a,--all", "List the kept workspaces, snapshots and ended sandboxes too", all);
  parser.parse(arguments);

  std::ranges::for_each(protocol::runtime_folders(), workspace::sweep_crashed);
  Listing listing;
  for (const protocol::Summary& live : protocol::survey_sandboxes()) listing.add(live);
  if (all) list_stored(listing);
  print(json ? listing.json() : listing.table());
  return 0;
}

}  // namespace sandlock::cli
