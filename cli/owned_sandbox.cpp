#include "cli/owned_sandbox.hpp"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "base/error.hpp"
#include "policy/options.hpp"
#include "protocol/messages.hpp"
#include "supervisor/supervisor.hpp"

namespace sandlock::cli {

OwnedSandbox::OwnedSandbox() {
  auto [ours, theirs] = make_socket_pair(SOCK_STREAM);
  supervisor_ = check(fork(), "start the supervisor");
  if (supervisor_ == 0) {
    close_others(3, std::array{theirs.get()});
    _exit(supervisor::supervise(std::move(theirs), /*own_session=*/true));
  }
  connection_ = protocol::Connection(std::move(ours));
}

OwnedSandbox::~OwnedSandbox() {
  connection_ = protocol::Connection(Fd());
  if (supervisor_ > 0) retry([&] { return waitpid(supervisor_, nullptr, 0); });
}

protocol::Json OwnedSandbox::create(const Policy& policy, const std::optional<std::string>& name,
                                    bool detached) {
  validate_policy(policy);
  return connection_
      .request({{"type", "create"},
                {"policy", protocol::write_policy(policy)},
                {"name", name ? protocol::Json(*name) : protocol::Json()},
                {"detached", detached}})
      .body;
}

void OwnedSandbox::release() {
  try {
    connection_.send({{"type", "release"}});
    while (connection_.receive().type() != "ok") continue;
    supervisor_ = -1;
  } catch (const SandboxError&) {  // NOLINT(bugprone-empty-catch): a quick command has ended
  }
}

}  // namespace sandlock::cli
