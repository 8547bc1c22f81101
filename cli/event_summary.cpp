#include "cli/event_summary.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "policy/options.hpp"
#include "policy/units.hpp"
#include "protocol/frame.hpp"
#include "protocol/values.hpp"
#include "sandlock/error.hpp"

namespace sandlock::cli {
namespace {

using protocol::Json;

constexpr int kKnownFormat = 1;
constexpr size_t kMostShown = 20;

std::string text_in(const Json& event, const char* name) {
  return escape(protocol::read_bytes(event.at(name)));
}

std::string describe_rules(const Json& event) {
  std::string text = text_in(event, "event");
  const Policy rules = protocol::read_policy(event.at("rules"));
  for (const Option& option : policy_options()) {
    for (const std::string& value : option.get(rules)) {
      text += cat(' ', option.label(),
                  option.kind == ValueKind::Switch ? "" : ' ' + shell_quote(value));
    }
  }
  return text;
}

std::string describe_refusal(const Json& event) {
  return cat(text_in(event, "operation"), ' ', text_in(event, "target"),
             event.contains("guard") ? cat(" (", text_in(event, "guard"), ')') : "");
}

std::string describe_answer(const Json& event) {
  const std::string reason = text_in(event, "reason");
  return cat(describe_refusal(event), ": ", text_in(event, "answer"),
             reason == "asked" ? "" : cat(" (", reason, ')'));
}

struct Section {
  std::string_view events;
  std::string_view heading;
  std::string (*describe)(const Json&);
};

constexpr auto kSections = std::to_array<Section>({
    {"exec", "Programs", [](const Json& event) { return text_in(event, "path"); }},
    {"lookup", "Names looked up", [](const Json& event) { return text_in(event, "name"); }},
    {"connect", "Connections", [](const Json& event) { return text_in(event, "target"); }},
    {"listen", "Listened on", [](const Json& event) { return text_in(event, "target"); }},
    {"refusal", "Refused", describe_refusal},
    {"answer", "Answers", describe_answer},
    {"allow revoke", "Rule changes", describe_rules},
    {"limit", "Limits met", [](const Json& event) { return text_in(event, "limit"); }},
});

}  // namespace

void EventSummary::add(std::string_view line) try {
  if (line.empty()) return;
  const Json event = protocol::parse_json(line);
  if (event.at("v").get<int>() > kKnownFormat) {
    throw PolicyError("these events are of a later format; upgrade sandlock");
  }
  const std::string kind = event.at("event");
  const std::string name = text_in(event, "sandbox");
  Run*& run = latest_[name];
  if (run == nullptr || kind == "start")
    run = &runs_.emplace_back(Run{name, text_in(event, "time")});
  if (kind == "start") {
    run->is_complete = event.at("complete");
    run->is_late = event.at("late");
  }
  if (kind == "lost") run->lost += event.at("count").get<std::uint64_t>();
  if (kind == "end") {
    run->end =
        cat("ended with status ", event.at("status").get<int>(), " (", text_in(event, "reason"),
            ") after ",
            format_duration(std::chrono::milliseconds(event.at("wall_ms").get<std::int64_t>())));
  }
  for (size_t at = 0; at < kSections.size(); ++at) {
    const Section& section = kSections.at(at);
    if (std::ranges::count(words(section.events), kind) > 0)
      ++run->sections[at][section.describe(event)];
  }
} catch (const Json::exception&) {
  ++unreadable_;
} catch (const SandboxError&) {
  ++unreadable_;
}

std::string EventSummary::describe(const Run& run) {
  std::string text =
      cat("Sandbox ", run.name, run.is_late ? " has been recorded only since " : " began at ",
          run.began, " and ", run.end.empty() ? "has not been seen to end" : run.end, ".\n");
  if (!run.is_complete)
    text += "Without --audit, only its commands and its sockets were recorded.\n";
  if (run.lost > 0) text += cat("Events that are missing here: ", run.lost, ".\n");
  for (const auto& [at, counts] : run.sections) {
    std::vector<std::pair<std::string, std::uint64_t>> items(counts.begin(), counts.end());
    std::ranges::stable_sort(items, std::greater(), &std::pair<std::string, std::uint64_t>::second);
    text += cat('\n', kSections.at(at).heading, ":\n");
    for (const auto& [item, count] : std::span(items).first(std::min(items.size(), kMostShown))) {
      text += cat("  ", item, count > 1 ? cat("  (", count, " times)") : "", '\n');
    }
    if (items.size() > kMostShown) text += cat("  and ", items.size() - kMostShown, " more\n");
  }
  return text;
}

std::string EventSummary::text() const {
  std::vector<std::string> parts;
  for (const Run& run : runs_) parts.push_back(describe(run));
  if (unreadable_ > 0) parts.push_back(cat("Lines that are no events: ", unreadable_, ".\n"));
  return parts.empty() ? "There are no events.\n" : join(parts, "\n");
}

}  // namespace sandlock::cli
