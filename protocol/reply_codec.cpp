#include <unistd.h>

#include "protocol/codec.hpp"
#include "protocol/fields.hpp"
#include "protocol/values.hpp"
#include "sandlock/error.hpp"

namespace sandlock::protocol {
namespace {

// A long list of changes goes into a memory file, attached last, so that the frame stays within
// its limit and within a socket's buffer.
void put_outcome(const Outcome& outcome, Frame& frame) {
  constexpr size_t kMostInline = 16;
  Json& json = frame.body["outcome"] = write_outcome(outcome);
  if (outcome.changes.size() <= kMostInline) return;
  try {
    frame.fds.push_back(make_memfd("sandlock-changes", json["changes"].dump()));
  } catch (const Error&) {
    return;  // inline after all
  }
  json["changes"] = nullptr;
}

Outcome get_outcome(const Frame& frame) {
  Json json = frame.body.at("outcome");
  if (json.at("changes").is_null() && !frame.fds.empty()) {
    const int file = frame.fds.back().get();
    lseek(file, 0, SEEK_SET);
    json["changes"] = parse_json(read_all(file).value_or(""));
  }
  return read_outcome(json);
}

// Each reply that has fields has a pair of these.
template <class Empty>
  requires std::is_empty_v<Empty>
void write_reply(const Empty& /*reply*/, Frame& /*frame*/) {}
template <class Empty>
  requires std::is_empty_v<Empty>
void read_reply(const Frame& /*frame*/, Empty& /*reply*/) {}

void write_reply(const reply::Error& error, Frame& frame) {
  frame.body["kind"] = error.of_policy ? "policy" : "sandbox";
  frame.body["message"] = error.message;
}
void read_reply(const Frame& frame, reply::Error& error) {
  error.of_policy = frame.body.value("kind", "") == "policy";
  error.message = frame.body.value("message", "unknown error");
}

void write_reply(const reply::Created& created, Frame& frame) {
  frame.body["name"] = created.name;
  frame.body["supervisor_pid"] = created.supervisor_pid;
  frame.body["warnings"] = write_byte_list(created.warnings);
}
void read_reply(const Frame& frame, reply::Created& created) {
  created.name = frame.body.at("name").get<std::string>();
  created.supervisor_pid = frame.body.at("supervisor_pid").get<pid_t>();
  created.warnings = read_byte_list(frame.body.at("warnings"));
}

void write_reply(const reply::Started& started, Frame& frame) {
  frame.body["pid"] = started.pid;
  frame.body["inner_pid"] = started.inner_pid;
}
void read_reply(const Frame& frame, reply::Started& started) {
  started.pid = frame.body.at("pid").get<pid_t>();
  started.inner_pid = frame.body.at("inner_pid").get<pid_t>();
}

void write_reply(const reply::Foreground& foreground, Frame& frame) {
  frame.body.update(write_foreground(foreground));
}
void read_reply(const Frame& frame, reply::Foreground& foreground) {
  foreground.pgid = field<pid_t>(frame.body, "pgid");
  foreground.input_waiting = field<bool>(frame.body, "input_waiting");
}

void write_reply(const reply::Status& status, Frame& frame) {
  frame.body["sandbox"] = write_summary(status.sandbox);
}
void read_reply(const Frame& frame, reply::Status& status) {
  const Json& json = frame.body.at("sandbox");
  status.sandbox = {.name = json.at("name").get<std::string>(),
                    .state = json.at("state").get<std::string>(),
                    .pid = field<pid_t>(json, "pid"),
                    .supervisor_pid = field<pid_t>(json, "supervisor_pid"),
                    .command = read_byte_list(json.at("command")),
                    .started_at = field<std::string>(json, "started_at"),
                    .tty = field<bool>(json, "tty"),
                    .processes = field<size_t>(json, "processes")};
  if (const auto ports = field<Json>(json, "ports")) {
    auto& read = status.sandbox.ports.emplace();
    for (const Json& one : *ports) {
      read.push_back({one.at("port"), one.at("protocol"), field<std::string>(one, "host_address"),
                      field<std::uint16_t>(one, "host_port")});
    }
  }
}

void write_reply(const reply::Published& published, Frame& frame) {
  frame.body["url"] = published.url;
}
void read_reply(const Frame& frame, reply::Published& published) {
  published.url = frame.body.at("url").get<std::string>();
}

void write_reply(const reply::Held& held, Frame& frame) {
  frame.body["workspace"] = write_bytes(held.workspace);
}
void read_reply(const Frame& frame, reply::Held& held) {
  held.workspace = read_bytes(frame.body.at("workspace"));
}

void write_reply(const reply::Stats& stats, Frame& frame) {
  frame.body["sandbox"] = *stats.sandbox;
}
void read_reply(const Frame& frame, reply::Stats& stats) {
  stats.sandbox = std::make_shared<const Json>(frame.body.at("sandbox"));
}

void write_reply(const reply::Inspect& inspect, Frame& frame) {
  frame.body["sandbox"] = *inspect.sandbox;
}
void read_reply(const Frame& frame, reply::Inspect& inspect) {
  inspect.sandbox = std::make_shared<const Json>(frame.body.at("sandbox"));
}

void write_reply(const reply::Log& log, Frame& frame) {
  frame.body["data"] = write_bytes(log.data);
  if (log.skipped > 0) frame.body["skipped"] = log.skipped;
}
void read_reply(const Frame& frame, reply::Log& log) {
  log.data = read_bytes(frame.body.at("data"));
  log.skipped = field<std::uint64_t>(frame.body, "skipped").value_or(0);
}

void write_reply(const reply::Exited& exited, Frame& frame) {
  put_outcome(exited.outcome, frame);
  frame.body["captured"] = exited.captured;
  frame.body["truncated"] = exited.truncated;
}
void read_reply(const Frame& frame, reply::Exited& exited) {
  exited.outcome = get_outcome(frame);
  frame.body.at("captured").get_to(exited.captured);
  frame.body.at("truncated").get_to(exited.truncated);
}

void write_reply(const reply::Ended& ended, Frame& frame) {
  put_outcome(ended.outcome, frame);
  frame.body["survivors"] = ended.survivors;
}
void read_reply(const Frame& frame, reply::Ended& ended) {
  ended.outcome = get_outcome(frame);
  frame.body.at("survivors").get_to(ended.survivors);
}

void write_reply(const reply::State& state, Frame& frame) {
  frame.body["state"] = state.state;
}
void read_reply(const Frame& frame, reply::State& state) {
  state.state = frame.body.at("state").get<std::string>();
}

void write_reply(const reply::Adjusted& adjusted, Frame& frame) {
  frame.body["warnings"] = write_byte_list(adjusted.warnings);
}
void read_reply(const Frame& frame, reply::Adjusted& adjusted) {
  adjusted.warnings = read_byte_list(frame.body.at("warnings"));
}

void write_reply(const reply::Question& question, Frame& frame) {
  const AccessRequest& access = question.access;
  frame.body.update({{"question", question.question},
                     {"operation", access.operation},
                     {"target", write_bytes(access.target)},
                     {"program", write_bytes(access.program)},
                     {"pid", access.pid},
                     {"allow", write_byte_list(access.allow)},
                     {"sensitive", access.sensitive}});
}
void read_reply(const Frame& frame, reply::Question& question) {
  const Json& json = frame.body;
  question.question = json.at("question").get<std::uint64_t>();
  question.access = {.operation = json.at("operation").get<std::string>(),
                     .target = read_bytes(json.at("target")),
                     .program = read_bytes(json.at("program")),
                     .pid = json.at("pid").get<pid_t>(),
                     .allow = read_byte_list(json.at("allow")),
                     .sensitive = json.at("sensitive").get<std::string>()};
}

void write_reply(const reply::Settled& settled, Frame& frame) {
  frame.body["question"] = settled.question;
}
void read_reply(const Frame& frame, reply::Settled& settled) {
  settled.question = frame.body.at("question").get<std::uint64_t>();
}

void write_reply(const reply::Events& events, Frame& frame) {
  frame.body["lines"] = events.lines;
}
void read_reply(const Frame& frame, reply::Events& events) {
  events.lines = frame.body.at("lines").get<std::string>();
}

// `envelope` holds the fields that say what the message belongs to.
Encoded encode_in(const Json& envelope, const Reply& reply, std::vector<Fd> fds) {
  Frame frame{envelope, std::move(fds)};
  frame.body["type"] = type_of(reply);
  std::visit([&](const auto& typed) { write_reply(typed, frame); }, reply);
  try {
    return {encode_frame(std::move(frame.body), frame.fds.size()), std::move(frame.fds)};
  } catch (const Error& too_large) {
    return encode_in(envelope, reply::Error::from(too_large), {});
  }
}

}  // namespace

reply::Error reply::Error::from(const std::exception& error) {
  // The JSON library's own messages can quote the frame, and so a command's arguments.
  const bool malformed = dynamic_cast<const Json::exception*>(&error) != nullptr;
  return {.of_policy = dynamic_cast<const PolicyError*>(&error) != nullptr,
          .message = malformed ? "a field is missing or has the wrong type" : error.what()};
}

void reply::Error::raise() const {
  if (of_policy) throw PolicyError(message);
  throw SandboxError(message);
}

Json write_summary(const Summary& summary) {
  Json ports = summary.ports ? Json::array() : Json();
  for (const ListeningPort& one : summary.ports.value_or(std::vector<ListeningPort>())) {
    ports.push_back({{"port", one.port},
                     {"protocol", one.protocol},
                     {"host_address", or_null(one.host_address)},
                     {"host_port", or_null(one.host_port)}});
  }
  return {{"name", summary.name},
          {"state", summary.state},
          {"pid", or_null(summary.pid)},
          {"supervisor_pid", or_null(summary.supervisor_pid)},
          {"command", write_byte_list(summary.command)},
          {"started_at", or_null(summary.started_at)},
          {"tty", or_null(summary.tty)},
          {"processes", or_null(summary.processes)},
          {"ports", std::move(ports)}};
}

Json write_foreground(const reply::Foreground& foreground) {
  return {{"pgid", or_null(foreground.pgid)}, {"input_waiting", or_null(foreground.input_waiting)}};
}

Encoded encode_reply(const Reply& reply, RequestId id, std::vector<Fd> fds) {
  return encode_in(id ? Json{{"id", *id}} : Json::object(), reply, std::move(fds));
}

Encoded encode_event(const Reply& event, std::vector<Fd> fds) {
  return encode_in(Json{{"event", true}}, event, std::move(fds));
}

Reply decode_reply(const Frame& frame) try {
  Reply reply = blank_of_type<Reply>(frame.type()).value_or(reply::Unknown{});
  std::visit([&](auto& typed) { read_reply(frame, typed); }, reply);
  return reply;
} catch (const Json::exception&) {
  throw SandboxError(
      "the supervisor's answer is unreadable; use one release of sandlock on both sides");
}

bool is_event(const Frame& frame) {
  // The first release marks none, and has only this one that can come while a request waits.
  return frame.body.contains("event") || frame.type() == reply::Exited::kType;
}

}  // namespace sandlock::protocol
