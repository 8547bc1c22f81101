// Snapshots, which E2B counts among its templates, and forks.
#include <algorithm>

#include "base/text.hpp"
#include "e2b/http/secrets.hpp"
#include "e2b/server/routes.hpp"

namespace sandlock::e2b {
namespace {

constexpr size_t kMostSnapshots = 1024;
constexpr size_t kLongestSnapshotName = 128;
constexpr std::int64_t kMostForks = 20;

std::string untagged(const std::string& name) {
  return name.substr(0, name.find(':'));
}

std::string checked_snapshot_name(const Catalog& catalog, const std::string& given) {
  const auto is_plain = [](std::string_view part) {
    return !part.empty() && std::ranges::all_of(part, [](unsigned char c) {
      return std::isalnum(c) != 0 ||
             std::string_view("._-/").find(static_cast<char>(c)) != std::string_view::npos;
    });
  };
  const auto parts = split(given, ':');
  if (given.size() > kLongestSnapshotName || parts.size() > 2 ||
      !std::ranges::all_of(parts, is_plain)) {
    refuse(cat("a snapshot's name is NAME or NAME:TAG, in at most ", kLongestSnapshotName,
               " letters, digits and '._-/'"));
  }
  if (catalog.is_reserved(untagged(given))) {
    refuse(
        cat("the server has a template named ", quote(untagged(given)), "; choose another name"));
  }
  return with_tag(given);
}

std::string describe_snapshot(const ClientSnapshot& snapshot) {
  const std::vector<std::string> names(snapshot.is_named ? 1 : 0, snapshot.name);
  return Object().text("snapshotID", snapshot.name).texts("names", names).str();
}

[[noreturn]] void no_template(const std::string& name) {
  throw Failure(Code::NotFound, cat("template ", quote(name), " was not found"));
}

}  // namespace

void make_snapshot(const ControlCall& call, Lease& lease) {
  const Fields request = call.fields();
  require_known(request, {"name", "memory"});
  if (request.flag("memory") == true) unsupported("a snapshot of memory; one holds only files");
  Shelf& shelf = call.fleet.shelf();
  const std::string given = request.text("name");
  const std::string name =
      checked_snapshot_name(call.fleet.catalog(), given.empty() ? random_hex(10) : given);
  call.create_once([&] {
    const bool replaces = shelf.find_snapshot(name).has_value();
    if (!replaces && shelf.snapshots().size() >= kMostSnapshots) {
      throw Failure(Code::ResourceExhausted,
                    cat("there can be at most ", kMostSnapshots, " snapshots; delete one first"));
    }
    const Shelf::Pin pin(shelf);
    const ClientSnapshot made{name,
                              !given.empty(),
                              lease.identity.id,
                              std::chrono::system_clock::now(),
                              lease.snapshot(),
                              lease.standing().order.variables};
    shelf.put(made);
    if (replaces) shelf.tidy();
    return describe_snapshot(made);
  });
}

void fork_sandbox(const ControlCall& call, Lease& lease) {
  const Fields request = call.fields();
  require_known(request, {"timeout", "count"});
  const std::int64_t count = request.number("count", 1, kMostForks).value_or(1);
  const std::chrono::seconds lifetime = read_lifetime(request);
  call.create_once([&] {
    const Shelf::Pin pin(call.fleet.shelf());
    const Template source = lease.snapshot();
    const Order order = lease.standing().order;
    std::vector<std::string> results;
    for (std::int64_t made = 0; made < count; ++made) {
      Object result;
      try {
        result.raw("sandbox", credentials(call.site, *call.fleet.create(source, order, lifetime)));
      } catch (const std::exception&) {
        result.raw("error", current_failure().rest_json());
        call.fleet.shelf().tidy();
      }
      results.push_back(result.str());
    }
    return json_array(results);
  });
}

void list_snapshots(const ControlCall& call) {
  const std::string id = call.exchange.query("sandboxID");
  const std::string name = call.exchange.query("name");
  std::vector<PageItem> items;
  for (const ClientSnapshot& snapshot : call.fleet.shelf().snapshots()) {
    if (!id.empty() && id != snapshot.sandbox_id) continue;
    if (!name.empty() && name != snapshot.name && name != untagged(snapshot.name)) continue;
    items.push_back({-snapshot.made_at.time_since_epoch().count(),
                     [snapshot] { return describe_snapshot(snapshot); }});
  }
  respond_with_page(call.exchange, std::move(items), /*is_paged=*/true);
}

void delete_snapshot(const ControlCall& call, const std::string& name) {
  if (call.fleet.catalog().is_reserved(name)) {
    throw Failure(Code::PermissionDenied, cat(quote(name), " is the server's own template"));
  }
  if (!call.fleet.shelf().remove_snapshot(name)) no_template(name);
  call.fleet.shelf().tidy();
  call.exchange.respond(204);
}

void find_template(const ControlCall& call, const std::string& name) {
  if (!call.fleet.catalog().is_reserved(name) && !call.fleet.shelf().find_snapshot(name))
    no_template(name);
  call.exchange.respond(200, Object().text("templateID", name).flag("public", false).str());
}

}  // namespace sandlock::e2b
