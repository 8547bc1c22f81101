// Why a host refuses namespaces, and what its owner can do about it.
#include <unistd.h>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "confine/view/apparmor.hpp"
#include "confine/view/view.hpp"

namespace sandlock::confine {
namespace {

bool is_set_to(const char* setting, std::string_view value) {
  return trim(read_file(cat("/proc/sys/", setting)).value_or("")) == value;
}

std::string cure(int error) {
  if (is_set_to("kernel/unprivileged_userns_clone", "0")) {
    return "run `sudo sysctl kernel.unprivileged_userns_clone=1`";
  }
  if (error == ENOSPC || is_set_to("user/max_user_namespaces", "0")) {
    return "raise the limits with `sudo sysctl user.max_user_namespaces=15000 "
           "user.max_mnt_namespaces=15000`";
  }
  if (proc_field(read_file("/proc/self/status").value_or(""), "Seccomp") == "2") {
    return "a seccomp filter is in force, as in a container; start the container with "
           "--security-opt seccomp=unconfined --security-opt apparmor=unconfined";
  }
  if (is_set_to("kernel/apparmor_restrict_unprivileged_userns", "1")) {
    return cat("AppArmor restricts them; to allow them for sandlock alone, run `", apparmor_cure(),
               '`');
  }
  return "use a kernel with CONFIG_USER_NS, outside any chroot, and check the log of its security "
         "module";
}

}  // namespace

void refuse_namespaces(const View& view, int error) {
  throw PolicyError(cat(view.option, " needs user and mount namespaces, which this host refuses (",
                        describe_errno(error), "): ", cure(error)));
}

}  // namespace sandlock::confine
