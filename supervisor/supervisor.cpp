#include "supervisor/supervisor.hpp"

#include <poll.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "policy/options.hpp"
#include "protocol/codec.hpp"
#include "protocol/name_lock.hpp"
#include "supervisor/control/server.hpp"
#include "supervisor/terminal/naming.hpp"
#include "workspace/upkeep.hpp"

namespace sandlock::supervisor {
namespace {

// So that whoever is at the other end sees it close when the command closes it.
void let_go_of(std::initializer_list<int> streams) {
  const Fd null = open_path("/dev/null", O_RDWR);
  for (const int stream : streams) dup2(null.get(), stream);
}

void note_streams(SandboxSettings& settings) {
  for (const int stream : {0, 1, 2}) {
    const std::string name = read_link(fd_link(stream)).value_or("/");
    if (!name.starts_with('/') || is_null_device(stream)) continue;
    (can_be_named(stream) ? settings.host_terminal : settings.host_streams) = true;
  }
}

protocol::Frame receive_first_frame(int socket, protocol::FrameReader& reader) {
  for (;;) {
    if (auto frame = reader.next()) return std::move(*frame);
    pollfd input{socket, POLLIN, 0};
    check(retry([&] { return poll(&input, 1, -1); }), "wait for the owner");
    if (reader.fill(socket) == protocol::FrameReader::Fill::Closed) {
      throw SandboxError("the owner has gone");
    }
  }
}

SandboxSettings read_settings(const protocol::Frame& frame) {
  if (frame.type() != protocol::request::Create::kType) {
    throw SandboxError("the first request must be `create`");
  }
  auto create = std::get<protocol::request::Create>(protocol::decode_request(frame));
  return {std::move(create.policy), std::move(create.name), create.detached};
}

void tell(int socket, const protocol::Reply& reply, protocol::RequestId id) {
  send_with_fds(socket, protocol::encode_reply(reply, id).bytes, {});
}

// Also clears up after the supervisors that were killed, which can take long.
void serve_to_the_end(Sandbox& sandbox, Server& server) {
  Worker sweeper(sandbox.loop());
  if (const auto& folder = sandbox.registration().folder();
      !protocol::crashed_names(folder).empty()) {
    sweeper.run([copy = std::make_shared<protocol::RuntimeFolder>(protocol::RuntimeFolder{
                     folder.path, open_at(folder.fd.get(), ".", O_RDONLY | O_DIRECTORY)})] {
      workspace::sweep_crashed(*copy);
    });
  }
  server.serve();
  sweeper.drain();
}

}  // namespace

Outcome run_sandbox(RunOrder order) {
  Loop loop;
  SandboxSettings settings{.policy = std::move(order.policy), .name = std::move(order.name)};
  if (has_workspace(settings.policy) || plan::changes_view(settings.policy) ||
      needs_proxy(settings.policy))
    note_streams(settings);
  Sandbox sandbox(loop, std::move(settings));
  Server server(sandbox);
  for (const std::string& warning : sandbox.plan().warnings) order.warn(warning);

  std::vector<Fd> streams;
  for (const int stream : {0, 1, 2}) streams.push_back(duplicate(stream));
  order.command.streams.fill(protocol::Stream::Descriptor);
  order.command.main = true;
  sandbox.await_ready();
  sandbox.vault().screen(order.command);
  sandbox.spawn(prepare_command(sandbox.plan(), sandbox.init().root(), std::move(order.command)),
                std::move(streams), getpid());
  let_go_of({STDIN_FILENO});
  if (!order.keep_stdout) let_go_of({STDOUT_FILENO});
  serve_to_the_end(sandbox, server);
  return sandbox.outcome().value_or(Outcome{});
}

int supervise(Fd socket, bool own_session) {
  protocol::RequestId id;
  try {
    protocol::FrameReader reader;
    const protocol::Frame first = receive_first_frame(socket.get(), reader);
    id = protocol::id_of(first);
    SandboxSettings settings = read_settings(first);
    if (settings.detached || own_session) {
      check(setsid(), "leave the caller's session");
      let_go_of({STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO});
    }
    Loop loop;
    Sandbox sandbox(loop, std::move(settings));
    Server server(sandbox);
    sandbox.await_ready();
    tell(socket.get(), protocol::reply::Created{sandbox.name(), getpid(), sandbox.plan().warnings},
         id);
    server.add_owner(std::move(socket), std::move(reader));
    serve_to_the_end(sandbox, server);
    return 0;
  } catch (const std::exception& error) {
    tell(socket.get(), protocol::reply::Error::from(error), id);
    return kStatusFailure;
  }
}

}  // namespace sandlock::supervisor
