#include "broker/files/file_broker.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <csignal>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"

namespace sandlock::broker {
namespace {

Fd make_empty_file() {
  Fd file(check(memfd_create("hidden", MFD_CLOEXEC | MFD_ALLOW_SEALING), "make a memory file"));
  check(fcntl(file.get(), F_ADD_SEALS, F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_SEAL),
        "seal a memory file");
  fchmod(file.get(), S_IRUSR | S_IRGRP | S_IROTH);
  return file;
}

// A signal that comes before the broker has taken a call makes it fail with EINTR, unless the
// handler has SA_RESTART. These shells handle SIGCHLD without it, and wait for children by other
// means.
Verdict restart_after_children(const Call& call) try {
  static const auto shells = words("ash busybox dash");
  if (std::ranges::count(shells, last_name(call.program())) == 0) return Verdict::proceed();
  const std::uint64_t address = call.argument(1) + sizeof(void*);  // after the handler
  const auto flags = call.read<unsigned long>(address) | SA_RESTART;
  call.write(address, &flags, sizeof flags);
  return Verdict::proceed();
} catch (const CallError&) {
  return Verdict::proceed();
}

}  // namespace

FileBroker::FileBroker(const Context& given, std::shared_ptr<const rules::Rules> rules)
    : context(given),
      first_rules(std::move(rules)),
      empty_file(make_empty_file()),
      empty_folder(duplicate(context.init.empty_folder.get())) {}

void FileBroker::add_routes(Routes& routes) {
  add_open_routes(routes, *this);
  add_entry_routes(routes, *this);
  add_status_routes(routes, *this);
  add_exec_routes(routes, *this);
  routes.add("rt_sigaction", restart_after_children);
}

Found FileBroker::find(const Call& call, PathArguments where, Last last, int flags) const {
  const std::string path = where.path_of(call);
  const int folder = where.folder_of(call);
  if (path.empty() && (flags & AT_EMPTY_PATH) != 0) return Found::of(call.file_of(folder));
  return lookup.find(call, folder, path, last);
}

}  // namespace sandlock::broker
