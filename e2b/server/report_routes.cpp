// What the REST API says about sandboxes.
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "e2b/server/routes.hpp"

namespace sandlock::e2b {
namespace {

using Standing = Lease::Standing;

constexpr size_t kPageSize = 100;
// The SDKs choose their features by it.
constexpr std::string_view kEnvdVersion = "0.6.4";
constexpr unsigned kMebibyteBits = 20;

std::int64_t memory_size(const Standing& standing) {
  return static_cast<std::int64_t>(
      standing.memory_bytes.value_or(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)));
}

std::int64_t disk_size(const ControlCall& call, const Standing& standing) {
  struct statvfs disk{};
  statvfs(call.fleet.shelf().path().c_str(), &disk);
  return static_cast<std::int64_t>(standing.disk_bytes.value_or(disk.f_blocks * disk.f_frsize));
}

Object summary(const Site& site, const Lease& lease, const Standing& standing) {
  Object object;
  object.text("sandboxID", lease.identity.id)
      .text("templateID", standing.order.template_name)
      .text("alias", standing.order.template_name)
      .text("clientID", "sandlock")
      .text("envdVersion", kEnvdVersion)
      .text("domain", site.domain());
  return object;
}

std::string detail(const ControlCall& call, const Lease& lease) {
  const Standing standing = lease.standing();
  const Order& order = standing.order;
  Object lifecycle;
  lifecycle.flag("autoResume", order.auto_resume)
      .text("onTimeout", order.auto_pause ? "pause" : "kill");
  return summary(call.site, lease, standing)
      .text("startedAt", format_time(lease.identity.started_at))
      .text("endAt", format_time(standing.ends_at))
      .text("state", standing.is_paused ? "paused" : "running")
      .number("cpuCount", standing.cores)
      .number("memoryMB", memory_size(standing) >> kMebibyteBits)
      .number("diskSizeMB", disk_size(call, standing) >> kMebibyteBits)
      .flag("allowInternetAccess", standing.has_network)
      .text_map("metadata", order.metadata)
      .object("network", show_network(order))
      .object("lifecycle", lifecycle)
      .raw("pausedRetentionSeconds", order.retention ? cat(order.retention->count()) : "null")
      .raw("expiresAt",
           standing.expires_at ? cat('"', format_time(*standing.expires_at), '"') : "null")
      .str();
}

class Filter {
 public:
  explicit Filter(const ControlCall& call)
      : template_name_(call.exchange.query("template")), paused_(call.is_second_version) {
    const Exchange& exchange = call.exchange;
    // The SDKs encode names and values once more, inside the query that is inside the query.
    for (const auto& [name, value] : parse_query(exchange.query("metadata"))) {
      metadata_[percent_decode(name)] = percent_decode(value);
    }
    if (const std::string states = exchange.query("state"); !states.empty()) {
      running_ = paused_ = false;
      for (const std::string_view state : split(states, ',')) {
        if (state != "running" && state != "paused") refuse("a state is 'running' or 'paused'");
        (state == "running" ? running_ : paused_) = true;
      }
    }
    if (const std::string time = exchange.query("startedAfter"); !time.empty()) {
      started_after_ = parse_time(time);
    }
  }

  [[nodiscard]] bool admits(const Lease& lease) const {
    const Standing standing = lease.standing();
    return (standing.is_paused ? paused_ : running_) &&
           lease.identity.started_at >= started_after_ &&
           (template_name_.empty() || template_name_ == standing.order.template_name) &&
           std::ranges::includes(standing.order.metadata, metadata_);
  }

 private:
  std::string template_name_;
  TextMap metadata_;
  bool running_ = true;
  bool paused_;
  Time started_after_ = Time::min();
};

std::optional<std::int64_t> query_number(const Exchange& exchange, const std::string& name) {
  const std::string text = exchange.query(name);
  const auto number = to_number<std::int64_t>(text);
  if (!text.empty() && number.value_or(-1) < 0) refuse(quote(name) + " must be a whole number");
  return number;
}

std::int64_t unix_seconds(Time time) {
  return std::chrono::floor<std::chrono::seconds>(time.time_since_epoch()).count();
}

// One is taken only when it is asked for, so that an idle sandbox costs nothing.
std::vector<Usage> sample(const Lease& lease) {
  if (const auto guest = lease.running()) lease.history->add(guest->measure());
  return lease.history->samples();
}

std::string metric(const ControlCall& call, const Standing& standing, const Usage& usage) {
  const double share =
      usage.busy_cores / static_cast<double>(std::max<std::int64_t>(1, standing.cores));
  return Object()
      .text("timestamp", format_time(usage.time))
      .number("timestampUnix", unix_seconds(usage.time))
      .number("cpuCount", standing.cores)
      .raw("cpuUsedPct", std::to_string(std::min(100.0, 100 * share)))
      .number("memUsed", usage.memory_bytes)
      .number("memTotal", memory_size(standing))
      .number("memCache", 0)  // the host's cache is no sandbox's
      .number("diskUsed", usage.disk_bytes)
      .number("diskTotal", disk_size(call, standing))
      .str();
}

std::vector<LogLine> chosen_lines(const ControlCall& call, const Lease& lease) {
  const Exchange& exchange = call.exchange;
  const std::string direction = exchange.query("direction");
  const bool is_backward = direction == "backward";
  if (!is_backward && !direction.empty() && direction != "forward") {
    refuse("the direction is 'forward' or 'backward'");
  }
  const auto from = query_number(exchange, call.is_second_version ? "cursor" : "start");
  const std::string level = exchange.query("level");  // the least, and every line is 'info'
  std::vector<LogLine> lines = lease.history->lines();
  std::erase_if(lines, [&](const LogLine& line) {
    const std::int64_t at = line.time.time_since_epoch().count();
    return (from && (is_backward ? at > *from : at < *from)) || level == "warn" ||
           level == "error" || line.text.find(exchange.query("search")) == std::string::npos;
  });
  if (is_backward) std::ranges::reverse(lines);
  lines.resize(std::min(std::ssize(lines), query_number(exchange, "limit").value_or(INT64_MAX)));
  return lines;
}

}  // namespace

std::string credentials(const Site& site, const Lease& lease) {
  return summary(site, lease, lease.standing())
      .text("envdAccessToken", lease.identity.token)
      .text("trafficAccessToken", lease.identity.traffic_token)
      .str();
}

void respond_with_page(Exchange& exchange, std::vector<PageItem> items, bool is_paged) {
  const std::string limit_text = exchange.query("limit");
  const size_t limit = limit_text.empty() ? (is_paged ? kPageSize : SIZE_MAX)
                                          : to_number<size_t>(limit_text).value_or(0);
  if (limit == 0) refuse("the limit must be a whole number above zero");
  // The token is a position in the order, so it holds while items come and go.
  const std::string token = exchange.query("nextToken");
  const auto last_seen = to_number<std::int64_t>(token);
  if (!token.empty() && !last_seen) refuse("the nextToken is not one that this server gave");
  std::erase_if(items, [&](const PageItem& item) { return item.position <= last_seen; });
  std::ranges::sort(items, {}, &PageItem::position);
  if (items.size() > limit) {
    items.resize(limit);
    exchange.add_header("X-Next-Token", cat(items.back().position));
  }
  std::vector<std::string> entries(items.size());
  std::ranges::transform(items, entries.begin(), [](const PageItem& item) { return item.write(); });
  exchange.respond(200, json_array(entries));
}

void list_sandboxes(const ControlCall& call) {
  const Filter filter(call);
  const std::string order = call.exchange.query("order");
  if (!order.empty() && order != "asc" && order != "desc") refuse("the order is 'asc' or 'desc'");
  std::vector<PageItem> items;
  for (const auto& lease : call.fleet.all()) {
    if (!filter.admits(*lease)) continue;
    items.push_back({order == "asc" ? lease->serial : -lease->serial,
                     [&call, lease] { return detail(call, *lease); }});
  }
  respond_with_page(call.exchange, std::move(items), call.is_second_version);
}

void show_sandbox(const ControlCall& call, Lease& lease) {
  call.exchange.respond(200, detail(call, lease));
}

void show_metrics(const ControlCall& call, Lease& lease) {
  const std::int64_t first = query_number(call.exchange, "start").value_or(0);
  const std::int64_t last = query_number(call.exchange, "end").value_or(INT64_MAX);
  const Standing standing = lease.standing();
  std::vector<std::string> metrics;
  for (const Usage& usage : sample(lease)) {
    const std::int64_t at = unix_seconds(usage.time);
    if (first <= at && at <= last) metrics.push_back(metric(call, standing, usage));
  }
  call.exchange.respond(200, json_array(metrics));
}

void show_all_metrics(const ControlCall& call) {
  const std::string ids = call.exchange.query("sandbox_ids");
  if (std::ranges::count(ids, ',') >= static_cast<std::ptrdiff_t>(kPageSize)) {
    refuse(cat("'sandbox_ids' names at most ", kPageSize));
  }
  Object latest;
  for (const std::string_view id : split(ids, ',')) {
    const auto lease = call.fleet.find(std::string(id));
    const std::vector<Usage> samples =
        lease && lease->running() ? sample(*lease) : std::vector<Usage>();
    if (!samples.empty()) latest.raw(id, metric(call, lease->standing(), samples.back()));
  }
  call.exchange.respond(200, Object().object("sandboxes", latest).str());
}

void show_logs(const ControlCall& call, Lease& lease) {
  std::vector<std::string> entries;
  std::vector<std::string> plain;
  for (const LogLine& line : chosen_lines(call, lease)) {
    Object entry;
    entry.text("timestamp", format_time(line.time));
    plain.push_back(Object(entry).text("line", line.text).str());
    entries.push_back(
        entry.text("message", line.text).text("level", "info").raw("fields", "{}").str());
  }
  Object answer;
  answer.raw("logs", json_array(call.is_second_version ? entries : plain));
  if (!call.is_second_version) answer.raw("logEntries", json_array(entries));
  call.exchange.respond(200, answer.str());
}

}  // namespace sandlock::e2b
