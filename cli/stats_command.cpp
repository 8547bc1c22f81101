#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/live_sandbox.hpp"
#include "cli/output.hpp"
#include "policy/units.hpp"
#include "protocol/survey.hpp"
#include "protocol/values.hpp"
#include "sandlock/error.hpp"

namespace sandlock::cli {
namespace {

using protocol::Json;

constexpr auto kSampleTime = std::chrono::milliseconds(250);

// Among many, one may have ended, or be stopped, or be of an older release.
std::map<std::string, Json> ask_for_stats(const Arguments& names, bool are_named) {
  std::map<std::string, Json> answers;
  for (const std::string& name : names) {
    try {
      answers[name] =
          *ask(name, protocol::request::Stats{}).expect<protocol::reply::Stats>().sandbox;
    } catch (const SandboxError& error) {
      if (are_named) throw;
      complain(cat(quote(name), " is left out: ", error.what()));
    }
  }
  return answers;
}

std::string in_mebibytes(const Json& bytes) {
  constexpr std::uint64_t kMebibyte = 1U << 20U;
  return cat((bytes.get<std::uint64_t>() + kMebibyte - 1) / kMebibyte, 'M');
}

std::vector<std::string> stats_row(const Json& stats) {
  const auto beside = [&](const std::string& used, const char* name, const auto& show) {
    const Json& limit = stats.at("limits").at(name);
    return limit.is_null() ? used : cat(used, " / ", show(limit));
  };
  const auto as_size = [](const Json& bytes) { return format_size(bytes); };
  const auto as_percent = [](const Json& number) { return number.dump() + '%'; };
  return {stats.at("name"),
          beside(as_percent(stats.at("cpu_percent")), "cpu_percent", as_percent),
          beside(format_duration(std::chrono::milliseconds(stats.at("cpu_ms"))), "command_cpu_ms",
                 [](const Json& time) {
                   return format_duration(std::chrono::milliseconds(time)) + " each";
                 }),
          beside(in_mebibytes(stats.at("memory_bytes")), "memory_bytes", as_size),
          beside(stats.at("processes").dump(), "processes",
                 [](const Json& count) { return count.dump(); }),
          beside(in_mebibytes(stats.at("disk_bytes")), "disk_bytes", as_size),
          stats.at("limits_by")};
}

}  // namespace

int stats_command(const Arguments& arguments) {
  Parser parser("stats", "Show what sandboxes use, beside their limits.");
  bool json = false;
  Arguments names;
  parser.flag("--json", "Print an array of objects", json);
  parser.positionals("NAME", "The sandboxes; by default, all", names, /*required=*/false);
  parser.parse(arguments);
  const bool are_named = !names.empty();
  if (!are_named) {
    for (const protocol::Summary& live : protocol::survey_sandboxes()) {
      if (live.state != "unresponsive") names.push_back(live.name);
    }
  }

  const auto earlier = ask_for_stats(names, are_named);
  std::erase_if(names, [&](const std::string& name) { return !earlier.contains(name); });
  if (!names.empty()) std::this_thread::sleep_for(kSampleTime);
  Json all = Json::array();
  std::vector<std::vector<std::string>> rows{
      {"NAME", "CPU", "CPU TIME", "MEMORY", "PROCS", "DISK", "LIMITS BY"}};
  for (auto& entry : ask_for_stats(names, are_named)) {
    Json& stats = entry.second;
    const auto gain = [&](const char* field) {
      return stats.at(field).get<std::int64_t>() -
             earlier.at(entry.first).at(field).get<std::int64_t>();
    };
    stats["cpu_percent"] = 100 * std::max<std::int64_t>(gain("cpu_ms"), 0) /
                           std::max<std::int64_t>(gain("wall_ms"), 1);
    rows.push_back(stats_row(stats));
    all.push_back(std::move(stats));
  }
  print(json ? protocol::display(all, 2) + '\n' : format_table(rows));
  return 0;
}

}  // namespace sandlock::cli
