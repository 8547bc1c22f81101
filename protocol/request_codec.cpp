#include <algorithm>

#include "base/text.hpp"
#include "policy/checks.hpp"
#include "policy/units.hpp"
#include "protocol/codec.hpp"
#include "protocol/fields.hpp"
#include "protocol/values.hpp"
#include "sandlock/error.hpp"

namespace sandlock::protocol {
namespace {

// In the order of their enumerations.
constexpr std::array<std::string_view, 5> kStreams{"null", "fd", "feed", "capture", "log"};
constexpr std::array<std::string_view, 3> kTargets{"group", "foreground", "all"};
constexpr std::array<std::string_view, 3> kAnswers{"no", "once", "sandbox"};
// An older supervisor would ignore their fields, so these requests take names that it refuses.
constexpr std::string_view kLimitedSpawn = "spawn_with_cpu_limit";
constexpr std::string_view kPipedSpawn = "spawn_with_pipes";

WindowSize read_window_size(const Json& json) {
  const auto side = [&](const char* name) {
    constexpr int kLargest = WindowSize::kLargest;
    const Json& value = json.at(name);
    if (!value.is_number_integer() || value < 1 || value > kLargest) {
      throw PolicyError(cat("a terminal's ", name, " must be from 1 to ", kLargest));
    }
    return value.get<std::uint16_t>();
  };
  return {side("rows"), side("cols")};
}

Json write_window_size(WindowSize size) {
  return {{"rows", size.rows}, {"cols", size.cols}};
}

request::Grace read_grace(const Json& json) {
  if (!json.contains("grace_ms")) return std::nullopt;
  return parse_duration(json["grace_ms"].dump() + "ms");
}

void write_grace(request::Grace grace, Json& json) {
  if (grace) json["grace_ms"] = grace->count();
}

// Each request that has fields has a pair of these.
template <class Empty>
  requires std::is_empty_v<Empty>
void write_request(const Empty& /*request*/, Json& /*json*/) {}
template <class Empty>
  requires std::is_empty_v<Empty>
void read_request(const Json& /*json*/, Empty& /*request*/) {}

void write_request(const request::Create& request, Json& json) {
  json["policy"] = write_policy(request.policy);
  json["name"] = or_null(request.name);
  json["detached"] = request.detached;
}
void read_request(const Json& json, request::Create& request) {
  request.policy = read_policy(json.at("policy"));
  if (const auto name = field<Json>(json, "name")) request.name = read_bytes(*name);
  request.detached = json.value("detached", false);
}

void write_request(const request::Spawn& request, Json& json) {
  json["argv"] = write_byte_list(request.argv);
  json["env"] = write_byte_list(request.env);
  if (request.cwd) json["cwd"] = write_bytes(*request.cwd);
  for (const Stream stream : request.streams)
    json["streams"].push_back(write_enum(stream, kStreams));
  if (request.tty) json["tty"] = write_window_size(*request.tty);
  if (request.timeout) json["timeout_ms"] = request.timeout->count();
  if (request.max_cpu_time) {
    json["type"] = kLimitedSpawn;
    json["max_cpu_ms"] = request.max_cpu_time->count();
  }
  if (request.pipes > 0) {
    json["type"] = kPipedSpawn;
    json["pipes"] = request.pipes;
  }
  json["capture_limit"] = request.capture_limit;
  json["main"] = request.main;
  json["foreground"] = request.foreground;
  json["parked"] = request.parked;
  json["bound"] = request.bound;
  json["grant_program"] = request.grant_program;
}
void read_request(const Json& json, request::Spawn& request) {
  request.argv = read_byte_list(json.at("argv"));
  check_argv(request.argv);
  if (json.contains("env")) request.env = read_byte_list(json["env"]);
  std::ranges::for_each(request.env, check_variable);
  if (json.contains("cwd")) {
    request.cwd = read_bytes(json["cwd"]);
    if (request.cwd->find('\0') != std::string::npos) throw PolicyError("cwd holds a NUL byte");
  }
  for (size_t at = 0; json.contains("streams") && at < request.streams.size(); ++at) {
    const auto stream = read_enum<Stream>(json["streams"].at(at), kStreams);
    const bool is_for_output = stream == Stream::Capture || stream == Stream::Log;
    if (at == 0 ? is_for_output : stream == Stream::Feed) {
      throw PolicyError("only stdin can be fed, and only output captured or logged");
    }
    request.streams.at(at) = stream;
  }
  if (json.contains("tty")) request.tty = read_window_size(json["tty"]);
  if (json.contains("timeout_ms")) {
    request.timeout = parse_timeout(json["timeout_ms"].dump() + "ms");
  }
  if (json.contains("max_cpu_ms")) {
    request.max_cpu_time = parse_timeout(json["max_cpu_ms"].dump() + "ms");
  }
  if (json.contains("capture_limit")) {
    request.capture_limit = parse_size(json["capture_limit"].dump());
  }
  request.pipes = json.value("pipes", request.pipes);
  if (request.pipes > (request.tty ? 0 : request::Spawn::kMostPipes)) {
    throw PolicyError(cat("a command can have ", request::Spawn::kMostPipes,
                          " more pipes, and then no terminal"));
  }
  request.main = json.value("main", request.main);
  request.foreground = json.value("foreground", request.foreground);
  request.parked = json.value("parked", request.parked);
  request.bound = json.value("bound", request.bound);
  request.grant_program = json.value("grant_program", request.grant_program);
}

void write_request(const request::Attach& request, Json& json) {
  if (request.size) json.update(write_window_size(*request.size));
}
void read_request(const Json& json, request::Attach& request) {
  if (json.contains("rows")) request.size = read_window_size(json);
}

void write_request(const request::Resize& request, Json& json) {
  json.update(write_window_size(request.size));
}
void read_request(const Json& json, request::Resize& request) {
  request.size = read_window_size(json);
}

void write_request(const request::Signal& request, Json& json) {
  json["signal"] = request.number;
  json["target"] = write_enum(request.target, kTargets);
}
void read_request(const Json& json, request::Signal& request) {
  request.number = parse_signal(json.at("signal").dump());
  const Json target = json.value("target", "group");
  if (std::ranges::count(kTargets, target.get<std::string>()) == 0) {
    throw PolicyError("a signal's target is group, foreground or all");
  }
  request.target = read_enum<SignalTarget>(target, kTargets);
}

void write_request(const request::Terminate& request, Json& json) {
  write_grace(request.grace, json);
}
void read_request(const Json& json, request::Terminate& request) {
  request.grace = read_grace(json);
}

void write_request(const request::Logs& request, Json& json) {
  json["follow"] = request.follow;
}
void read_request(const Json& json, request::Logs& request) {
  request.follow = json.value("follow", false);
}

void write_request(const request::Kill& request, Json& json) {
  write_grace(request.grace, json);
  json["success"] = request.success;
  if (request.orderly) json["orderly"] = true;
}
void read_request(const Json& json, request::Kill& request) {
  request.grace = read_grace(json);
  request.success = json.value("success", false);
  request.orderly = json.value("orderly", false);
}

template <class Change>
concept ChangesRules =
    std::same_as<Change, request::Allow> || std::same_as<Change, request::Revoke> ||
    std::same_as<Change, request::SetNetwork>;

template <ChangesRules Change>
void write_request(const Change& request, Json& json) {
  json["rules"] = write_policy(request.rules);
}
template <ChangesRules Change>
void read_request(const Json& json, Change& request) {
  request.rules = read_policy(json.at("rules"));
}

void write_request(const request::Answer& request, Json& json) {
  json["question"] = request.question;
  json["answer"] = write_enum(request.answer, kAnswers);
}
void read_request(const Json& json, request::Answer& request) {
  request.question = json.at("question").get<std::uint64_t>();
  request.answer = read_enum<Answer>(json.at("answer"), kAnswers);
}

void write_request(const request::Events& request, Json& json) {
  json["follow"] = request.follow;
}
void read_request(const Json& json, request::Events& request) {
  request.follow = json.value("follow", false);
}

void write_request(const request::Publish& request, Json& json) {
  json["ports"] = request.ports;
}
void read_request(const Json& json, request::Publish& request) {
  request.ports = json.at("ports").get<std::string>();
}

void write_request(const request::Dial& request, Json& json) {
  json["port"] = request.port;
}
void read_request(const Json& json, request::Dial& request) {
  const auto port = to_number<std::uint16_t>(json.at("port").dump());
  if (!port) throw SandboxError("a port is a whole number of at most 65535");
  request.port = *port;
}

}  // namespace

std::string encode_request(const Request& request, RequestId id, size_t fd_count) {
  Json json{{"type", type_of(request)}};
  std::visit([&](const auto& typed) { write_request(typed, json); }, request);
  if (id) json["id"] = *id;
  return encode_frame(std::move(json), fd_count);
}

Request decode_request(const Frame& frame) {
  const std::string type = frame.type();
  std::optional<Request> request = blank_of_type<Request>(
      type == kLimitedSpawn || type == kPipedSpawn ? request::Spawn::kType : type);
  if (!request) throw SandboxError(cat("there is no request ", quote(type.substr(0, 64))));
  std::visit([&](auto& typed) { read_request(frame.body, typed); }, *request);
  return std::move(*request);
}

RequestId id_of(const Frame& frame) {
  const auto id = frame.body.find("id");
  if (id == frame.body.end() || !id->is_number_unsigned()) return std::nullopt;
  return id->get<std::uint64_t>();
}

}  // namespace sandlock::protocol
