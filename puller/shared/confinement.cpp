#include "puller/shared/confinement.hpp"

#include <sys/socket.h>

#include <span>

#include "base/error.hpp"
#include "base/text.hpp"
#include "confine/allow_list.hpp"
#include "confine/grants.hpp"
#include "confine/privileges.hpp"

namespace sandlock::puller {
namespace {

using rules::Grant;
using rules::Level;

void confine_to(std::span<const Grant> grants, confine::AllowList& calls) {
  constexpr size_t kMostMemory = 2U << 30U;
  confine::limit_memory(kMostMemory);
  confine::drop_privileges();
  using namespace confine::landlock;
  const int abi = confine::landlock_abi();
  if (abi < 2) throw SandboxError("images are read only under Landlock; see `sandlock check`");
  const confine::Ruleset files({.files = kFirstAbi | ACCESS_FS_REFER});
  confine::add_grants(files, grants);
  if (!confine::enforce_ruleset(files.fd())) fail("enforce Landlock");
  calls.allow("fcntl", {{1, SCMP_CMP_EQ, F_DUPFD_CLOEXEC, 0}});
  calls.allow("faccessat faccessat2 fstat getdents64 lseek newfstatat readlinkat statx");
  // Landlock sees neither access mode 3 nor, on every kernel, a truncation.
  for (const unsigned mode : {O_RDONLY, O_WRONLY}) {
    calls.allow("openat", {{2, SCMP_CMP_MASKED_EQ, O_ACCMODE | O_TRUNC, mode}});
  }
  calls.enforce();
}

}  // namespace

void confine_fetcher(const std::string& blobs, const std::string& source) {
  std::vector<Grant> grants{{blobs, Level::Write}};
  confine::AllowList calls;
  if (source.empty()) {
    for (const char* path : {"/etc/hosts", "/etc/resolv.conf", "/etc/nsswitch.conf"}) {
      grants.push_back({path, Level::Read, /*optional=*/true});
    }
    for (const unsigned family : {AF_INET, AF_INET6}) {
      calls.allow("socket", {{0, SCMP_CMP_EQ, family, 0}});
    }
    for (const unsigned command : {F_GETFL, F_SETFL, F_SETFD}) {
      calls.allow("fcntl", {{1, SCMP_CMP_EQ, command, 0}});
    }
    calls.allow(
        "connect getsockname getsockopt pselect6 recvfrom select sendto setsockopt shutdown uname "
        "writev");
  } else {
    grants.push_back({source, Level::Read});
  }
  confine_to(grants, calls);
}

void confine_unpacker(const std::string& blobs, const std::string& rootfs) {
  confine::AllowList calls;
  calls.allow(
      "fchmod ftruncate linkat mkdirat mknodat pwrite64 renameat renameat2 symlinkat unlinkat "
      "utimensat");
  confine_to(std::vector<Grant>{{blobs, Level::Read}, {rootfs, Level::Write}}, calls);
}

}  // namespace sandlock::puller
