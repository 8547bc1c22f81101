#include "supervisor/explain/explainer.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/path.hpp"
#include "supervisor/explain/folders.hpp"

namespace sandlock::supervisor {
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

std::vector<std::string> flags_for(const PathUse& use) {
  if (is_within(use.holder, "/proc")) {
    if (use.writes()) return {};
    return {"-r", "/proc"};  // the pid in the path is gone by the next run
  }
  if (explain::is_terminal_device(use.holder)) return {"--isolate"};
  return {use.writes() ? "-w" : "-r", use.holder};
}

}  // namespace

// A command's program and streams have rules that are not among the grants.
bool Explainer::has_own_rule(const PathUse& use) const {
  using namespace confine::right;
  const std::uint64_t reading = use.operation == explain::Operation::Execute ? kExecute : kReadFile;
  struct stat status{};
  return fstat(use.handle.get(), &status) == 0 &&
         context_.command_rules->covers(status.st_dev, status.st_ino,
                                        use.writes() ? kWriteFile : reading);
}

// By --fs-deny, which no grant overrides. Without a mount, a hidden folder can still be listed.
bool Explainer::is_hidden(const PathUse& use) const {
  if (use.operation == explain::Operation::List && ordinary_error(use) == 0 &&
      coverage_->permits(use.holder, use.operation)) {
    return false;
  }
  return std::ranges::any_of(context_.layout.denied,
                             [&](const std::string& path) { return is_within(use.holder, path); });
}

void Explainer::observe(const Call& call) {
  if (!coverage_) coverage_.emplace(context_.layout.grants);
  for (const PathUse& use : explain::decode_path_call(NotifiedCaller(call))) {
    if (is_hidden(use)) {
      context_.record(call, std::string(operation_name(use.operation)), use.target);
      continue;
    }
    const bool granted = coverage_->permits(use.holder, use.operation);
    // Inside a writable grant, only a read-only mount such as --fs-protect's says no.
    if (granted && !(use.writes() && call.source().own_mounts)) continue;
    if (explain::is_dispensable(use.target) || has_own_rule(use)) continue;
    const int error = ordinary_error(use);
    // Under --isolate, what is not granted for writing is mounted read-only too.
    const bool mounted_so = error == EROFS && call.source().own_mounts;
    if (!mounted_so && (granted || error != 0)) continue;
    // A read grant below a private /tmp is a read-only mount as well, and there a flag does help.
    const bool is_protected = granted && !coverage_->nearest_is_read_only(use.holder);
    context_.record(call, std::string(operation_name(use.operation)), use.target,
                    is_protected ? std::vector<std::string>{} : flags_for(use));
  }
}

}  // namespace sandlock::supervisor
