#include "supervisor/supervisor.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "protocol/connection.hpp"
#include "protocol/messages.hpp"
#include "supervisor/control/server.hpp"
#include "supervisor/lifecycle/status.hpp"

namespace sandlock::supervisor {
namespace {

using protocol::Json;

// So that whoever is at the other end sees it close when the command closes it.
void let_go_of(std::initializer_list<int> streams) {
  const Fd null = open_path("/dev/null", O_RDWR);
  for (const int stream : streams) dup2(null.get(), stream);
}

bool is_host_file(int stream) {
  const std::string name = read_link(fd_link(stream)).value_or("/");
  return name.starts_with('/') && !is_null_device(stream);
}

SandboxSettings receive_settings(int socket, protocol::FrameReader& reader) {
  for (;;) {
    if (const auto frame = reader.next()) {
      if (frame->type() != "create") throw SandboxError("the first request must be `create`");
      const Json& body = frame->body;
      SandboxSettings settings{.policy = protocol::read_policy(body.at("policy")),
                               .detached = body.value("detached", false)};
      if (body.contains("name") && !body["name"].is_null()) {
        settings.name = protocol::read_bytes(body["name"]);
      }
      return settings;
    }
    pollfd input{socket, POLLIN, 0};
    check(retry([&] { return poll(&input, 1, -1); }), "wait for the owner");
    if (reader.fill(socket) == protocol::FrameReader::Fill::Closed) {
      throw SandboxError("the owner has gone");
    }
  }
}

void tell(int socket, Json body) {
  send_with_fds(socket, protocol::encode_frame(std::move(body), 0), {});
}

}  // namespace

Outcome run_sandbox(RunOrder order) {
  Loop loop;
  Sandbox sandbox(loop, {.policy = std::move(order.policy),
                         .name = std::move(order.name),
                         .host_streams = std::ranges::any_of(std::array{0, 1, 2}, is_host_file)});
  Server server(sandbox);
  for (const std::string& warning : sandbox.plan().warnings) order.warn(warning);

  std::vector<Fd> streams;
  for (const int stream : {0, 1, 2}) streams.push_back(duplicate(stream));
  order.command.streams.fill(protocol::Stream::Descriptor);
  order.command.main = true;
  sandbox.await_ready();
  sandbox.spawn(std::move(order.command), std::move(streams), getpid());
  let_go_of({STDIN_FILENO});
  if (!order.keep_stdout) let_go_of({STDOUT_FILENO});

  workspace::sweep_crashed(sandbox.registration().folder());
  server.serve();
  if (sandbox.kept_workspace()) {
    order.warn(cat("the workspace is kept as ", quote(sandbox.name()), "; see `sandlock diff ",
                   sandbox.name(), '`'));
  }
  return sandbox.outcome().value_or(Outcome{});
}

int supervise(Fd socket, bool own_session) {
  try {
    protocol::FrameReader reader;
    SandboxSettings settings = receive_settings(socket.get(), reader);
    if (settings.detached || own_session) {
      check(setsid(), "leave the caller's session");
      let_go_of({STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO});
    }
    Loop loop;
    Sandbox sandbox(loop, std::move(settings));
    Server server(sandbox);
    sandbox.await_ready();
    tell(socket.get(), {{"type", "created"},
                        {"name", sandbox.name()},
                        {"supervisor_pid", getpid()},
                        {"warnings", protocol::write_byte_list(sandbox.plan().warnings)}});
    server.add_owner(std::move(socket), std::move(reader));
    workspace::sweep_crashed(sandbox.registration().folder());
    server.serve();
    return 0;
  } catch (const std::exception& error) {
    tell(socket.get(), protocol::error_body(error));
    return kStatusFailure;
  }
}

}  // namespace sandlock::supervisor
