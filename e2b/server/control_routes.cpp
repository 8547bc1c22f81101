#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.hpp"
#include "e2b/server/ceiling.hpp"
#include "e2b/server/routes.hpp"

namespace sandlock::e2b {
namespace {

constexpr size_t kBodyBytes = 1U << 20U;
constexpr size_t kPageSize = 100;
// The SDKs choose their features by it.
constexpr std::string_view kEnvdVersion = "0.6.4";

std::int64_t mebibytes(std::uint64_t bytes) {
  return static_cast<std::int64_t>(bytes >> 20U);
}

Object summary(const Guest& guest) {
  Object object;
  object.text("sandboxID", guest.plan().id)
      .text("templateID", guest.plan().template_name)
      .text("alias", guest.plan().template_name)
      .text("clientID", "sandlock")
      .text("envdVersion", kEnvdVersion)
      // A client without E2B_SANDBOX_URL then fails locally, and sends nothing to E2B.
      .text("domain", "localhost");
  return object;
}

std::string credentials(const Guest& guest) {
  return summary(guest).text("envdAccessToken", guest.token()).str();
}

std::string detail(const Guest& guest) {
  const Policy& policy = guest.plan().policy;
  const std::uint64_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  struct statvfs disk{};
  statvfs(guest.plan().host_home.c_str(), &disk);
  return summary(guest)
      .text("startedAt", format_time(guest.started_at()))
      .text("endAt", format_time(guest.ends_at()))
      .text("state", "running")
      .number("cpuCount", std::ssize(usable_cores(policy)))
      .number("memoryMB", mebibytes(policy.max_memory.value_or(memory)))
      .number("diskSizeMB", mebibytes(disk.f_blocks * disk.f_frsize))
      .flag("allowInternetAccess", has_network(policy))
      .text_map("metadata", guest.plan().metadata)
      .raw("pausedRetentionSeconds", "null")
      .raw("expiresAt", "null")
      .str();
}

class Filter {
 public:
  explicit Filter(const Exchange& exchange) : template_name_(exchange.query("template")) {
    // The SDKs encode names and values once more, inside the query that is inside the query.
    for (const auto& [name, value] : parse_query(exchange.query("metadata"))) {
      metadata_[percent_decode(name)] = percent_decode(value);
    }
    if (const std::string states = exchange.query("state"); !states.empty()) {
      running_ = false;
      for (const std::string_view state : split(states, ',')) {
        if (state != "running" && state != "paused") refuse("a state is 'running' or 'paused'");
        running_ = running_ || state == "running";
      }
    }
    if (const std::string time = exchange.query("startedAfter"); !time.empty()) {
      started_after_ = parse_time(time);
    }
  }

  [[nodiscard]] bool admits(const Guest& guest) const {
    return running_ && guest.started_at() >= started_after_ &&
           (template_name_.empty() || template_name_ == guest.plan().template_name) &&
           std::ranges::includes(guest.plan().metadata, metadata_);
  }

 private:
  std::string template_name_;
  TextMap metadata_;
  bool running_ = true;
  Time started_after_ = Time::min();
};

void list(Exchange& exchange, Fleet& fleet, bool paged) {
  const Filter filter(exchange);
  const std::string order = exchange.query("order");
  if (!order.empty() && order != "asc" && order != "desc") refuse("the order is 'asc' or 'desc'");
  const std::string limit_text = exchange.query("limit");
  const size_t limit = limit_text.empty() ? (paged ? kPageSize : SIZE_MAX)
                                          : to_number<size_t>(limit_text).value_or(0);
  if (limit == 0) refuse("the limit must be a whole number above zero");
  // The token is a position in the order, so it holds while sandboxes come and go.
  const std::string token = exchange.query("nextToken");
  const auto last_seen = to_number<std::int64_t>(token);
  if (!token.empty() && !last_seen) refuse("the nextToken is not one that this server gave");

  const int direction = order == "asc" ? 1 : -1;
  const auto position = [&](const auto& guest) { return direction * guest->plan().serial; };
  auto guests = fleet.all();
  std::erase_if(guests, [&](const auto& guest) {
    return !filter.admits(*guest) || position(guest) <= last_seen;
  });
  std::ranges::sort(guests, {}, position);
  if (guests.size() > limit) {
    guests.resize(limit);
    exchange.add_header("X-Next-Token", cat(position(guests.back())));
  }
  std::vector<std::string> entries(guests.size());
  std::ranges::transform(guests, entries.begin(), [](const auto& guest) { return detail(*guest); });
  exchange.respond(200, json_array(entries));
}

[[noreturn]] void unsupported(const Exchange& exchange) {
  throw Failure(Code::Unimplemented,
                cat("sandlock does not support ", escape(exchange.method()), ' ',
                    escape(exchange.path()), ": it has no pause, resume, fork, snapshots, metrics,",
                    " logs, volumes, template builds or later changes to the network"));
}

void serve_one(Exchange& exchange, Guest& guest, const std::string& action, const Fields& request) {
  if (action == "GET ") {
    exchange.respond(200, detail(guest));
  } else if (action == "DELETE ") {
    guest.request_end();
    const std::string trouble = guest.await_end();
    if (!trouble.empty()) throw Failure(Code::Internal, trouble);
    exchange.respond(204);
  } else if (action == "POST /connect") {
    if (request.has("cpuCount") || request.has("memoryMB")) {
      throw Failure(Code::Unimplemented, "a running sandbox's cores and memory cannot be changed");
    }
    guest.set_lifetime(read_lifetime(request), true);
    exchange.respond(200, credentials(guest));
  } else if (action == "POST /timeout") {
    if (!request.has("timeout")) refuse("'timeout' is missing");
    guest.set_lifetime(read_lifetime(request));
    exchange.respond(204);
  } else {
    unsupported(exchange);
  }
}

}  // namespace

void serve_control(Exchange& exchange, Fleet& fleet) {
  constexpr std::string_view kCollection = "/sandboxes";
  const std::string body = exchange.read_body(kBodyBytes);
  const Fields request = Fields::parse(body.empty() ? "{}" : body);
  std::string_view path = exchange.path();
  const bool second_version = path.starts_with("/v2/");
  if (second_version) path.remove_prefix(3);

  if (path == kCollection && exchange.method() == "POST") {
    exchange.respond(201, credentials(*fleet.create(plan_guest(request, fleet.ceiling()))));
  } else if (path == kCollection && exchange.method() == "GET") {
    list(exchange, fleet, second_version);
  } else if (path.starts_with(cat(kCollection, '/')) && path != "/sandboxes/metrics") {
    path.remove_prefix(kCollection.size() + 1);
    const std::string id(path.substr(0, path.find('/')));
    const auto guest = fleet.find(id);
    if (!guest) throw Failure(Code::NotFound, cat("sandbox ", quote(id), " was not found"));
    serve_one(exchange, *guest, cat(exchange.method(), ' ', path.substr(id.size())), request);
  } else {
    unsupported(exchange);
  }
}

}  // namespace sandlock::e2b
