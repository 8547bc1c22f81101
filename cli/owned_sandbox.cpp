#include "cli/owned_sandbox.hpp"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "base/error.hpp"
#include "policy/options.hpp"
#include "protocol/stall_watch.hpp"
#include "supervisor/supervisor.hpp"

namespace sandlock::cli {

OwnedSandbox::OwnedSandbox(std::vector<int> kept) {
  auto [ours, theirs] = make_socket_pair(SOCK_STREAM);
  supervisor_ = check(fork(), "start the supervisor");
  if (supervisor_ == 0) {
    kept.push_back(theirs.get());
    close_others(3, kept);
    _exit(supervisor::supervise(std::move(theirs), /*own_session=*/true));
  }
  connection_.emplace(std::move(ours));
}

OwnedSandbox::~OwnedSandbox() {
  connection_.reset();
  if (supervisor_ < 0) return;
  protocol::wake_supervisor(supervisor_);
  retry([&] { return waitpid(supervisor_, nullptr, 0); });
}

protocol::reply::Created OwnedSandbox::create(const Policy& policy,
                                              const std::optional<std::string>& name,
                                              bool detached) {
  validate_policy(policy);
  return connection_->request(protocol::request::Create{policy, name, detached})
      .expect<protocol::reply::Created>();
}

void OwnedSandbox::release() {
  try {
    connection_->request(protocol::request::Release{}).throw_if_error();
    supervisor_ = -1;
  } catch (const SandboxError&) {  // NOLINT(bugprone-empty-catch): a quick command has ended
  }
}

}  // namespace sandlock::cli
