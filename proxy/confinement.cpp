#include "proxy/confinement.hpp"

#include <sched.h>

#include "base/error.hpp"
#include "confine/allow_list.hpp"
#include "confine/landlock.hpp"
#include "confine/privileges.hpp"
#include "proxy/http/limits.hpp"

namespace sandlock::proxy {

void confine_proxy() {
  confine::limit_memory(kMostMemory);
  confine::drop_privileges();
  const confine::Ruleset no_files({.files = confine::landlock::kFirstAbi});
  if (!confine::enforce_ruleset(no_files.fd())) fail("enforce Landlock on the proxy");
  confine::AllowList calls;
  // None takes an address to send to, so a socket reaches only the peer that the broker chose.
  calls.allow("getsockopt recvfrom recvmsg setsockopt shutdown");
  calls.allow("clone", {{0, SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD}});
  calls.enforce();
}

}  // namespace sandlock::proxy
