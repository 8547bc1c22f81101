#include "workspace/still.hpp"

#include "base/process.hpp"
#include "base/text.hpp"
#include "policy/checks.hpp"
#include "protocol/connection.hpp"
#include "protocol/places.hpp"
#include "protocol/stall_watch.hpp"

namespace sandlock::workspace {
namespace {

protocol::Message ask_patiently(protocol::Connection& connection,
                                const protocol::Request& request) {
  const pid_t supervisor = peer_of(connection.fd()).pid;
  connection.send(request);
  for (;;) {
    if (auto reply = connection.receive_for(std::chrono::seconds(5))) return std::move(*reply);
    if (protocol::is_stopped(supervisor)) throw protocol::SupervisorStopped(supervisor);
  }
}

}  // namespace

void read_still(const std::string& name, Fd socket, const std::function<void(Workspace&)>& read) {
  check_sandbox_name(name);
  if (!socket && !Workspace::is_kept(name)) socket = protocol::find_sandbox(name).value_or(Fd());
  if (!socket) {
    Workspace kept = Workspace::open(name);
    return read(kept);
  }
  // If we are killed, the connection closes and the sandbox runs on.
  protocol::Connection connection(std::move(socket));
  const protocol::Message held = ask_patiently(connection, protocol::request::Hold{});
  Workspace live = Workspace::borrow(held.expect<protocol::reply::Held>().workspace);
  read(live);
  ask_patiently(connection, protocol::request::LetGo{}).throw_if_error();
}

std::string take_snapshot(const std::string& of, Fd socket,
                          const std::optional<std::string>& name) {
  if (name) check_sandbox_name(*name);
  std::optional<Workspace> made;
  try {
    read_still(of, std::move(socket),
               [&](const Workspace& source) { made.emplace(source.snapshot(name)); });
  } catch (...) {
    if (made) made->discard();
    throw;
  }
  made.value().keep();
  return made.value().name();
}

}  // namespace sandlock::workspace
