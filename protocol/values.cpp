#include "protocol/values.hpp"

#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "policy/options.hpp"
#include "policy/units.hpp"
#include "protocol/fields.hpp"
#include "sandlock/error.hpp"

namespace sandlock::protocol {
namespace {

using std::chrono::milliseconds;

// In the order of its enumeration.
constexpr std::array<std::string_view, 9> kReasons{"exited",       "signaled", "killed",
                                                   "timeout",      "memory",   "processes",
                                                   "setup_failed", "cpu_time", "disk"};

Json write_value(const Option& option, const std::string& text) {
  if (option.kind == ValueKind::Switch) return true;
  if (option.kind == ValueKind::Size) return parse_size(text);
  if (option.kind == ValueKind::Number || option.kind == ValueKind::Port)
    return to_number<std::uint64_t>(text).value_or(0);
  return write_bytes(text);
}

std::string read_value(const Json& json) {
  return json.is_boolean() || json.is_number() ? json.dump() : read_bytes(json);
}

void flatten_bytes(Json& json) {
  if (json.is_object() && json.size() == 1 && json.contains("hex")) {
    json = read_bytes(json);
  } else if (json.is_structured()) {
    for (Json& item : json) flatten_bytes(item);
  }
}

}  // namespace

Json write_bytes(std::string_view bytes) {
  if (is_utf8(bytes)) return bytes;
  return {{"hex", to_hex(bytes)}};
}

std::string read_bytes(const Json& json) {
  if (json.is_string()) return json;
  const std::string_view hex = json.at("hex").get_ref<const std::string&>();
  std::string bytes;
  for (size_t at = 0; at < hex.size(); at += 2) {
    const auto byte = to_number<unsigned char>(hex.substr(at, 2), 16);
    if (!byte || hex.size() % 2 != 0) throw SandboxError("a frame holds broken hexadecimal");
    bytes += static_cast<char>(*byte);
  }
  return bytes;
}

Json write_byte_list(std::span<const std::string> list) {
  Json json = Json::array();
  for (const std::string& item : list) json.push_back(write_bytes(item));
  return json;
}

std::vector<std::string> read_byte_list(const Json& json) {
  std::vector<std::string> list;
  for (const Json& item : json.get_ref<const Json::array_t&>()) list.push_back(read_bytes(item));
  return list;
}

Json write_policy(const Policy& policy, bool complete) {
  Json json = Json::object();
  for (const Option& option : policy_options()) {
    const std::vector<std::string> texts = option.get(policy);
    if (texts.empty() && !complete) continue;
    Json& slot = json[std::string(option.name)];
    if (option.is_list()) slot = Json::array();
    if (option.kind == ValueKind::Switch) slot = false;
    for (const std::string& text : texts) {
      if (option.is_list()) {
        slot.push_back(write_value(option, text));
      } else {
        slot = write_value(option, text);
      }
    }
  }
  return json;
}

Policy read_policy(const Json& json) {
  Policy policy;
  for (const auto& [name, value] : json.get_ref<const Json::object_t&>()) {
    const Option* option = find_option(name);
    if (option == nullptr) {
      throw PolicyError(cat("this supervisor has no option ", quote(name), "; upgrade sandlock"));
    }
    if (value.is_array()) {
      for (const Json& item : value) option->set(policy, read_value(item));
    } else if (!value.is_null()) {
      option->set(policy, read_value(value));
    }
  }
  return policy;
}

Json write_denials(std::span<const Denial> denials) {
  Json json = Json::array();
  for (const Denial& denial : denials) {
    json.push_back({{"operation", denial.operation},
                    {"target", write_bytes(denial.target)},
                    {"program", write_bytes(denial.program)},
                    {"count", denial.count},
                    {"allow", write_byte_list(denial.allow)}});
    if (!denial.guard.empty()) json.back()["guard"] = denial.guard;
  }
  return json;
}

std::vector<Denial> read_denials(const Json& json) {
  std::vector<Denial> denials;
  for (const Json& item : json) {
    denials.push_back({item.at("operation"), read_bytes(item.at("target")),
                       read_bytes(item.at("program")), item.at("count"),
                       read_byte_list(item.at("allow")), item.value("guard", "")});
  }
  return denials;
}

Json write_outcome(const Outcome& outcome) {
  Json changes = Json::array();
  for (const Change& change : outcome.changes) {
    changes.push_back({{"kind", cat(change.kind)}, {"path", write_bytes(change.path)}});
  }
  Json json{{"reason", write_enum(outcome.reason, kReasons)},
            {"exit_code", outcome.exit_code},
            {"signal", outcome.signal},
            {"status", outcome.status},
            {"error", outcome.error.empty() ? Json() : Json(outcome.error)},
            {"wall_ms", outcome.wall.count()},
            {"cpu_ms", outcome.cpu.count()},
            {"peak_memory_bytes", outcome.peak_memory_bytes},
            {"denials", write_denials(outcome.denials)},
            {"changes", std::move(changes)}};
  if (!outcome.warnings.empty()) json["warnings"] = write_byte_list(outcome.warnings);
  if (!outcome.workspace.empty()) json["workspace"] = outcome.workspace;
  return json;
}

Outcome read_outcome(const Json& json) {
  Outcome outcome{.reason = read_enum<ExitReason>(json.at("reason"), kReasons),
                  .exit_code = json.at("exit_code"),
                  .signal = json.at("signal"),
                  .status = json.at("status"),
                  .error = json.at("error").is_null() ? "" : read_bytes(json.at("error")),
                  .wall = milliseconds(json.at("wall_ms").get<std::int64_t>()),
                  .cpu = milliseconds(json.at("cpu_ms").get<std::int64_t>()),
                  .peak_memory_bytes = json.at("peak_memory_bytes")};
  outcome.denials = read_denials(json.at("denials"));
  for (const Json& item : json.at("changes")) {
    outcome.changes.push_back({read_bytes(item.at("kind"))[0], read_bytes(item.at("path"))});
  }
  outcome.warnings = read_byte_list(json.value("warnings", Json::array()));
  outcome.workspace = json.value("workspace", "");
  return outcome;
}

std::string display(Json json, int indent) {
  flatten_bytes(json);
  return json.dump(indent, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

}  // namespace sandlock::protocol
