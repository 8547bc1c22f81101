#include "broker/explainer.hpp"

#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "base/path.hpp"
#include "base/text.hpp"
#include "broker/core/exec_events.hpp"
#include "confine/syscalls.hpp"
#include "explain/cures.hpp"
#include "explain/folders.hpp"
#include "explain/path_use.hpp"

namespace sandlock::broker {
namespace {

using confine::Cover;
using explain::Operation;
using explain::PathUse;

class NotifiedCaller : public explain::Caller {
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

 protected:
  [[nodiscard]] const Call& call() const { return call_; }

 private:
  const Call& call_;
};

// Finds only what the host has, and a private place keeps from the caller.
class CoveredCaller final : public NotifiedCaller {
 public:
  CoveredCaller(const Context& context, const Call& call)
      : NotifiedCaller(call), context_(context) {}

  [[nodiscard]] Fd resolve(int folder, const std::string& path, bool follow) const override {
    if (!path.empty() && !NotifiedCaller::resolve(folder, path, follow) && errno == ENOENT) {
      const auto real = real_path(call().absolute(folder, path));
      if (real && context_.is_covered(*real)) return open_path(*real, O_PATH);
    }
    errno = EINVAL;
    return {};
  }

 private:
  const Context& context_;
};

// A program in memory counts too, though it needs no grant.
void observe_exec(const Call& call) {
  const bool has_folder = call.number() == SYS_execveat;
  const Fd file =
      NotifiedCaller(call).resolve(has_folder ? call.int_argument(0) : AT_FDCWD,
                                   call.read_string(call.argument(has_folder ? 1 : 0)), true);
  if (file && faccessat(AT_FDCWD, fd_link(file.get()).c_str(), X_OK, AT_EACCESS) == 0) {
    record_exec(call, path_of(file.get()));
  }
}

// Our thread has the caller's ids and, like it, no capabilities.
int ordinary_error(const PathUse& use) {
  return faccessat(AT_FDCWD, fd_link(use.handle.get()).c_str(), use.mode, AT_EACCESS) == 0 ? 0
                                                                                           : errno;
}

}  // namespace

Explainer::Explainer(const Context& context, const rules::Rules& rules) : context_(context) {
  for (const rules::Grant& grant : rules.files().grants()) {
    const Fd file = open_inside(context.init.root.get(), grant.path, O_PATH);
    struct stat info{};
    if (fstat(file.get(), &info) == 0 && S_ISREG(info.st_mode)) {
      granted_files_[grant.path] = file_id(file.get());
    }
  }
}

// Open if none has a say.
Cover Explainer::find_guard(const Call& call, const PathUse& use) const {
  const confine::View& view = context_.view;
  if (call.rules().files().denies(use.holder)) {
    // A folder that Landlock would list may be behind a mask.
    const bool passes = explain::decide_path(call.rules(), use.holder, use.operation).allowed() &&
                        ordinary_error(use) == 0;
    return passes ? Cover::Open : Cover::Denied;
  }
  const Cover cover = confine::cover_of(view.covers, use.target);
  if (cover == Cover::Frozen && !use.writes()) return Cover::Open;
  const bool unlinks = use.operation == Operation::Remove || use.operation == Operation::Rename;
  if (cover == Cover::Open && unlinks && std::ranges::count(view.pinned, use.target) > 0) {
    return Cover::Frozen;
  }
  return cover;
}

// Why the sandbox will refuse this use. Nothing if it will not, or the host would as well.
std::optional<rules::Decision> Explainer::find_refusal(const Call& call, const PathUse& use) const {
  rules::Decision decision = explain::decide_path(call.rules(), use.holder, use.operation);
  // A grant stays with the file that was there at the start.
  if (const auto granted = granted_files_.find(use.holder);
      granted != granted_files_.end() && granted->second != file_id(use.handle.get())) {
    decision = explain::decide_path(call.rules(), parent_path(use.holder), use.operation);
  }
  const bool own_mounts = call.source().own_mounts;
  if (decision.allowed() && !(use.writes() && own_mounts)) return std::nullopt;
  if (explain::is_dispensable(use.target) ||
      context_.init.command_rules->permits(use.operation, use.holder, use.handle.get()))
    return std::nullopt;

  const int error = ordinary_error(use);
  // Under --isolate, what is not granted for writing is mounted read-only too.
  const bool read_only_mount = error == EROFS && own_mounts;
  if (!decision.allowed()) {
    return error == 0 || read_only_mount ? std::optional(decision) : std::nullopt;
  }
  if (!read_only_mount) return std::nullopt;
  // A read grant below a private place is such a mount as well, and there a flag does help.
  if (!call.rules().files().nearest_is_read_only(use.holder)) return rules::Decision::deny();
  return call.rules().decide(rules::PathAccess{use.holder, use.operation, /*granted_as=*/""});
}

void Explainer::observe_covered(const Call& call) const {
  const CoveredCaller caller(context_, call);
  std::vector<PathUse> uses = explain::decode_path_call(caller);
  // A tool that finds none of its own state makes some.
  if (auto use = explain::decode_lookup(caller); use && !explain::is_tool_state(use->target)) {
    uses.push_back(std::move(*use));
  }
  for (const PathUse& use : uses) {
    if (use.writes() || explain::is_shared(use.target) || ordinary_error(use) != 0) continue;
    call.record(explain::operation_name(use.operation), use.target,
                rules::Decision::deny(rules::Remedy{"fs_readable", use.target}));
  }
}

bool Explainer::record_refusals(const Call& call) const {
  const std::vector<PathUse> uses = explain::decode_path_call(NotifiedCaller(call));
  bool is_refused = false;
  for (const PathUse& use : uses) {
    Denial denial{std::string(explain::operation_name(use.operation)), use.target};
    if (const Cover guard = find_guard(call, use); guard != Cover::Open) {
      denial.guard = confine::flag_of(guard);
    } else if (const auto refusal = find_refusal(call, use)) {
      denial.allow = explain::cure_for_path(use, *refusal, context_.can_isolate);
    } else {
      continue;
    }
    is_refused = true;
    call.record(std::move(denial));
  }
  return is_refused;
}

void Explainer::observe(const Call& call) const try {
  // A broker that opens the files records its own refusals.
  if (!context_.brokered && !record_refusals(call) && is_exec(call) && call.events().is_on())
    observe_exec(call);
  if (context_.names_covered) observe_covered(call);
} catch (const CallError& failure) {
  // The supervisor has recorded each command's first exec.
  const bool is_unreadable = failure.error != EFAULT && failure.error != ENAMETOOLONG;
  if (!context_.brokered && is_exec(call) && is_unreadable &&
      call.argument(3) != context_.launch_mark) {
    record_exec(call, "?");
  }
}

void Explainer::add_refusals(Routes& routes) const {
  const auto refuse = [&](std::string_view name, std::string_view group) {
    routes.add(name, [this, name, group](const Call& call) {
      call.record({.operation = "syscall",
                   .target = std::string(name),
                   .allow = explain::cure_for_syscall(group, context_.can_isolate)});
      return Verdict::error(EPERM);
    });
  };
  for (const confine::SyscallGroup& group : confine::syscall_groups()) {
    if (group.allowed) continue;
    for (const std::string_view name : words(group.calls)) refuse(name, group.name);
  }
  // These arrive only if they ask for a namespace.
  refuse("clone", "");
  refuse("unshare", "");
}

}  // namespace sandlock::broker
