#include "broker/explainer.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/path.hpp"
#include "explain/folders.hpp"
#include "explain/path_use.hpp"

namespace sandlock::broker {
namespace {

using explain::PathUse;

class NotifiedCaller final : public explain::Caller {
 public:
  explicit NotifiedCaller(const Call& call) : call_(call) {
    number = call.number();
    for (size_t at = 0; at < arguments.size(); ++at) arguments.at(at) = call.argument(at);
  }

  // A bad address throws, which ends the observation: the call fails anyway.
  [[nodiscard]] bool read(std::uint64_t address, std::span<char> into) const override {
    call_.read(address, into.data(), into.size());
    return true;
  }

  [[nodiscard]] std::optional<std::string> read_path(std::uint64_t address) const override {
    return call_.read_string(address);
  }

  [[nodiscard]] Fd resolve(int folder, const std::string& path, bool follow) const override {
    int error = 0;
    try {
      return path.empty() ? call_.file_of(folder) : call_.resolve(folder, path, follow);
    } catch (const CallError& failure) {
      error = failure.error;
    }
    errno = error;
    return {};
  }

 private:
  const Call& call_;
};

// Our thread has the caller's ids and, like it, no capabilities.
int ordinary_error(const PathUse& use) {
  return faccessat(AT_FDCWD, fd_link(use.handle.get()).c_str(), use.mode, AT_EACCESS) == 0 ? 0
                                                                                           : errno;
}

// A command's program and streams have rules that are not among the grants.
bool has_own_rule(const Context& context, const PathUse& use) {
  using namespace confine::landlock;
  const std::uint64_t reading =
      use.operation == explain::Operation::Execute ? ACCESS_FS_EXECUTE : ACCESS_FS_READ_FILE;
  struct stat status{};
  return fstat(use.handle.get(), &status) == 0 &&
         context.init.command_rules->covers(status.st_dev, status.st_ino,
                                            use.writes() ? ACCESS_FS_WRITE_FILE : reading);
}

// Why the sandbox will refuse this use. Nothing if it will not, or the host would as well.
std::optional<rules::Decision> find_refusal(const Context& context, const Call& call,
                                            const PathUse& use) {
  const rules::FileRules& files = call.rules().files();
  const rules::Decision decision = explain::decide_path(call.rules(), use.holder, use.operation);
  if (files.denies(use.holder)) {
    // A folder that Landlock would list may be behind a mask.
    if (decision.allowed() && ordinary_error(use) == 0) return std::nullopt;
    return rules::Decision::deny();
  }
  // Inside a writable grant, only a read-only mount such as --fs-protect's says no.
  const bool own_mounts = call.source().own_mounts;
  if (decision.allowed() && !(use.writes() && own_mounts)) return std::nullopt;
  if (explain::is_dispensable(use.target) || has_own_rule(context, use)) return std::nullopt;

  const int error = ordinary_error(use);
  // Under --isolate, what is not granted for writing is mounted read-only too.
  const bool read_only_mount = error == EROFS && own_mounts;
  if (!decision.allowed())
    return error == 0 || read_only_mount ? std::optional(decision) : std::nullopt;
  if (!read_only_mount) return std::nullopt;
  // A read grant below a private /tmp is such a mount as well, and there a flag does help.
  if (!files.nearest_is_read_only(use.holder)) return rules::Decision::deny();
  return call.rules().decide(rules::PathAccess{use.holder, use.operation, /*granted_as=*/""});
}

}  // namespace

void explain_path_call(const Context& context, const Call& call) {
  for (const PathUse& use : explain::decode_path_call(NotifiedCaller(call))) {
    if (const auto refusal = find_refusal(context, call, use)) {
      call.record(explain::operation_name(use.operation), use.target, *refusal);
    }
  }
}

}  // namespace sandlock::broker
