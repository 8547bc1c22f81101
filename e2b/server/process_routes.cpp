#include <algorithm>
#include <climits>
#include <csignal>

#include "base/text.hpp"
#include "e2b/http/rpc.hpp"
#include "e2b/server/routes.hpp"

namespace sandlock::e2b {
namespace {

constexpr std::string_view kKeepalive = R"({"event":{"keepalive":{}}})";

std::string event(std::string_view kind, std::string_view json) {
  return cat(R"({"event":{")", kind, R"(":)", json, "}}");
}

TerminalSize read_terminal_size(const Fields& request) {
  const Fields size = request.object("pty").object("size");
  const auto side = [&](const char* key, int usual) {
    const auto given = static_cast<int>(size.number(key, 0, UINT16_MAX).value_or(0));
    return given == 0 ? usual : given;
  };
  return {side("rows", TerminalSize().rows), side("cols", TerminalSize().cols)};
}

std::shared_ptr<Job> select_job(Guest& guest, const Fields& request, bool ended_too = false) {
  const Fields selector = request.object("process");
  const auto pid = selector.number("pid", 0, UINT_MAX);
  const std::string tag = selector.text("tag");
  if (!pid && tag.empty()) refuse("the request selects no process");
  for (const auto& job : guest.jobs()) {
    const bool selected = pid ? job->label().pid == *pid : job->label().tag == tag;
    if (selected && (ended_too || job->ended_at() == kNever)) return job;
  }
  throw Failure(Code::NotFound,
                cat("process with ", pid ? cat("pid ", *pid) : "tag " + quote(tag), " not found"));
}

void relay(Stream& stream, const Job& job, Output::Reader& reader) {
  stream.send(event("start", Object().number("pid", job.label().pid).str()));
  for (;;) {
    // It also notices a client that has left, so that the next chunk is kept for its return.
    stream.await(reader.fd(), kKeepalive);
    if (const auto chunk = reader.peek()) {
      stream.send(
          event("data", cat("{\"", chunk->stream, "\":\"", to_base64(chunk->bytes), "\"}")));
      reader.advance();
    } else if (const auto ending = reader.ending()) {
      if (ending->failure) throw Failure(*ending->failure);
      stream.send(event("end", ending->event));
      return;
    }
  }
}

std::shared_ptr<Job> spawn_job(const Guest& guest, const Fields& request,
                               Process::Duration timeout) {
  const Fields config = request.object("process");
  const std::vector<std::string> arguments = config.texts("args");
  const TextMap own_variables = checked_variables(config.text_map("envs"));
  // A request must not widen the policy, not even by the program that it names.
  Command command{.argv = {config.text("cmd")},
                  .cwd = guest.plan().places.resolve(config.text("cwd")),
                  .timeout = timeout,
                  .grant_program = false};
  command.argv.insert(command.argv.end(), arguments.begin(), arguments.end());
  TextMap variables = own_variables;
  variables.insert(guest.plan().variables.begin(), guest.plan().variables.end());
  for (const auto& [name, value] : variables) command.env.push_back(cat(name, '=', value));
  if (request.has("pty")) {
    command.terminal = read_terminal_size(request);
  } else {
    if (request.flag("stdin").value_or(true)) command.in = Stdio::piped();
    command.out = command.err = Stdio::piped();
  }

  Object shown;
  shown.text("cmd", command.argv[0]).texts("args", arguments).text_map("envs", own_variables);
  if (config.has("cwd")) shown.text("cwd", config.text("cwd"));
  Job::Label label{0, request.text("tag"), shown.str(), command.terminal.has_value()};
  Process process = guest.sandbox().spawn(command);
  if (process.pid() == 0) refuse(process.wait().error);
  label.pid = process.inner_pid();  // clients hand it to `ps` and `kill` in the sandbox
  return std::make_shared<Job>(std::move(process), std::move(label));
}

void start(Stream& stream, Guest& guest, const Fields& request) {
  std::shared_ptr<Job> job;
  try {
    job = guest.add_job([&] { return spawn_job(guest, request, stream.timeout()); });
  } catch (const SandboxError&) {
    guest.rethrow();
  }
  Output::Reader reader(job->output());
  job->collect(guest.history());
  relay(stream, *job, reader);
}

void connect(Stream& stream, Guest& guest, const Fields& request) {
  const auto job = select_job(guest, request, true);
  Output::Reader reader(job->output());
  stream.limit_to_timeout();
  relay(stream, *job, reader);
}

std::string list(Guest& guest) {
  std::vector<std::string> entries;
  for (const auto& job : guest.jobs()) {
    if (job->ended_at() != kNever) continue;
    Object entry;
    entry.number("pid", job->label().pid).raw("config", job->label().config);
    if (!job->label().tag.empty()) entry.text("tag", job->label().tag);
    entries.push_back(entry.str());
  }
  std::ranges::reverse(entries);
  return Object().raw("processes", json_array(entries)).str();
}

void send_input(Job& job, const Fields& request, pollfd client) {
  const char* stream = job.label().terminal ? "pty" : "stdin";
  const Fields input = request.object("input");
  if (!input.has(stream)) refuse(cat("this process takes its input as ", quote(stream)));
  job.write(from_base64(input.text(stream)), client);
}

void stream_input(Exchange& exchange, Guest& guest) {
  std::shared_ptr<Job> job;
  serve_client_stream(exchange, [&](const std::string& text) {
    const Fields message = Fields::parse(text);
    if (message.has("start")) job = select_job(guest, message.object("start"));
    if (!message.has("data")) return;
    if (!job) refuse("the stream must begin by selecting a process");
    send_input(*job, message.object("data"), exchange.departure());
  });
}

void send_signal(Job& job, const Fields& request, pollfd client) {
  const std::string name = request.text("signal");
  if (name == "SIGNAL_SIGKILL") {
    job.kill(client);
  } else if (name == "SIGNAL_SIGTERM") {
    job.signal_group(SIGTERM);
  } else {
    throw Failure(Code::Unimplemented, "the signal must be SIGNAL_SIGTERM or SIGNAL_SIGKILL");
  }
}

}  // namespace

void serve_process(Exchange& exchange, Guest& guest, const std::string& method) {
  if (method == "Start" || method == "Connect") {
    Stream::serve(exchange, [&](Stream& stream, const std::string& request) {
      (method == "Start" ? start : connect)(stream, guest, Fields::parse(request));
    });
    return;
  }
  if (method == "StreamInput") return stream_input(exchange, guest);
  const auto request = [&] { return Fields::parse(read_unary(exchange)); };
  std::string answer = "{}";
  if (method == "List") {
    request();
    answer = list(guest);
  } else if (method == "SendInput" || method == "SendSignal") {
    const Fields fields = request();
    (method == "SendInput" ? send_input : send_signal)(*select_job(guest, fields), fields,
                                                       exchange.departure());
  } else if (method == "CloseStdin") {
    select_job(guest, request())->close_input(exchange.departure());
  } else if (method == "Update") {
    const Fields fields = request();
    const auto job = select_job(guest, fields);
    if (fields.has("pty")) job->resize(read_terminal_size(fields));
  } else {
    unsupported("the call " + quote(method));
  }
  exchange.respond(200, answer);
}

}  // namespace sandlock::e2b
