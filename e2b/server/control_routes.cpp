// The routes of the REST API, and those of them that change a sandbox's state.
#include <array>

#include "base/text.hpp"
#include "e2b/server/routes.hpp"

namespace sandlock::e2b {
namespace {

constexpr size_t kBodyBytes = 1U << 20U;

void create_sandbox(const ControlCall& call) {
  call.create_once([&] {
    const Fields request = call.fields();
    Order order = read_order(request);
    const Shelf::Pin pin(call.fleet.shelf());
    const Template source = call.fleet.catalog().find(order, call.fleet.planner().takes_images());
    return credentials(call.site, *call.fleet.create(source, order, read_lifetime(request)));
  });
}

void kill_sandbox(const ControlCall& call, Lease& lease) {
  lease.request_end();
  const std::string trouble = lease.await_end();
  if (!trouble.empty()) throw Failure(Code::Internal, trouble);
  call.exchange.respond(204);
}

bool resume_as_asked(const ControlCall& call, Lease& lease) {
  const Fields request = call.fields();
  require_known(request, {"timeout", "memory", "memoryMB", "cpuCount"});
  return lease.resume(
      {read_lifetime(request), request.flag("memory").value_or(true), read_size(request)});
}

void connect_sandbox(const ControlCall& call, Lease& lease) {
  const bool was_paused = resume_as_asked(call, lease);
  call.exchange.respond(was_paused ? 201 : 200, credentials(call.site, lease));
}

void resume_sandbox(const ControlCall& call, Lease& lease) {
  if (!lease.standing().is_paused || !resume_as_asked(call, lease)) {
    throw Failure(Code::AlreadyExists, "the sandbox is running already");
  }
  call.exchange.respond(201, credentials(call.site, lease));
}

void pause_sandbox(const ControlCall& call, Lease& lease) {
  const Fields request = call.fields();
  // There is no agent inside that could be unwell.
  require_known(request, {"memory", "requireHealthyGuest"});
  if (!lease.pause(request.flag("memory").value_or(true))) {
    throw Failure(Code::AlreadyExists, "the sandbox is paused already");
  }
  call.exchange.respond(204);
}

void set_timeout(const ControlCall& call, Lease& lease) {
  if (!call.fields().has("timeout")) refuse("'timeout' is missing");
  lease.set_lifetime(read_lifetime(call.fields()));
  call.exchange.respond(204);
}

void refresh(const ControlCall& call, Lease& lease) {
  lease.set_lifetime(read_lifetime(call.fields(), "duration"), /*only_longer=*/true);
  call.exchange.respond(204);
}

void set_retention(const ControlCall& call, Lease& lease) {
  lease.set_retention(read_retention(call.fields()));
  call.exchange.respond(204);
}

void update_network(const ControlCall& call, Lease& lease) {
  lease.set_egress(read_network_update(call.fields()));
  call.exchange.respond(204);
}

// What may follow /sandboxes/ID.
struct Action {
  std::string_view method;
  std::string_view path;
  void (*serve)(const ControlCall&, Lease&);
};

constexpr auto kActions = std::to_array<Action>({
    {"GET", "", show_sandbox},
    {"DELETE", "", kill_sandbox},
    {"POST", "/connect", connect_sandbox},
    {"POST", "/resume", resume_sandbox},
    {"POST", "/pause", pause_sandbox},
    {"POST", "/timeout", set_timeout},
    {"POST", "/refreshes", refresh},
    {"PUT", "/paused-retention", set_retention},
    {"PUT", "/network", update_network},
    {"POST", "/snapshots", make_snapshot},
    {"POST", "/fork", fork_sandbox},
    {"GET", "/metrics", show_metrics},
    {"GET", "/logs", show_logs},
});

// False if there is no such action.
bool serve_action(const ControlCall& call, std::string_view rest) {
  const std::string id(rest.substr(0, rest.find('/')));
  for (const Action& action : kActions) {
    if (action.method != call.exchange.method() || action.path != rest.substr(id.size())) continue;
    const auto lease = call.fleet.find(id);
    if (!lease) throw Failure(Code::NotFound, cat("sandbox ", quote(id), " was not found"));
    action.serve(call, *lease);
    return true;
  }
  return false;
}

}  // namespace

void ControlCall::create_once(const std::function<std::string()>& make) const {
  const std::string request = cat(exchange.path(), ' ', body);
  exchange.respond(201, replays.once(exchange.header("idempotency-key"), request, make));
}

void serve_control(ControlCall call) {
  Exchange& exchange = call.exchange;
  call.body = exchange.read_body(kBodyBytes);
  std::string_view path = exchange.path();
  call.is_second_version = path.starts_with("/v2/");
  if (call.is_second_version) path.remove_prefix(3);
  const std::string route = cat(exchange.method(), ' ', path);
  const auto after = [](std::string_view text, std::string_view start) {
    return std::string(text.starts_with(start) ? text.substr(start.size()) : "");
  };

  if (route == "POST /sandboxes") return create_sandbox(call);
  if (route == "GET /sandboxes") return list_sandboxes(call);
  if (route == "GET /sandboxes/metrics") return show_all_metrics(call);
  if (route == "GET /snapshots") return list_snapshots(call);
  if (const auto name = after(route, "GET /templates/aliases/"); !name.empty()) {
    return find_template(call, percent_decode(name));
  }
  if (const auto name = after(route, "DELETE /templates/"); !name.empty() && name != "tags") {
    return delete_snapshot(call, percent_decode(name));
  }
  if (const auto rest = after(path, "/sandboxes/"); !rest.empty() && serve_action(call, rest))
    return;
  unsupported(cat(escape(exchange.method()), ' ', escape(exchange.path())));
}

}  // namespace sandlock::e2b
