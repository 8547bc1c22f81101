#include "broker/project_calls.hpp"

#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "base/path.hpp"
#include "confine/syscalls.hpp"
#include "git/files.hpp"
#include "git/keys.hpp"

namespace sandlock::broker {
namespace {

// The folder that holds a path of the call's, if the path ends in `name`.
Fd folder_of(const Call& call, int start, std::uint64_t address, std::string_view name) {
  const std::string path = call.read_string(address);
  if (path.substr(path.rfind('/') + 1) != name) return {};
  return call.resolve(start, parent_path(path));
}

// In place, since the guard is a mount on this very file. git's lock keeps other writers out.
void overwrite(int folder, const std::string& text, size_t old_size) {
  const Fd file = checked_fd(open_at(folder, "config", O_WRONLY | O_NOFOLLOW | O_NONBLOCK));
  // On a full disk, nothing changes. Blank lines keep the old tail from ever being read.
  if (text.size() > old_size &&
      fallocate(file.get(), FALLOC_FL_KEEP_SIZE, 0, std::ssize(text)) != 0 && errno != EOPNOTSUPP) {
    throw CallError{errno};
  }
  std::string padded = text;
  padded.resize(std::max(text.size(), old_size), '\n');
  if (!write_all(file.get(), padded)) throw CallError{errno};
  checked(ftruncate(file.get(), std::ssize(text)));
}

}  // namespace

ProjectCalls::ProjectCalls(const Context& context) : context_(context) {
  for (const std::string& path : context.open_configs) {
    configs_.push_back({open_resolved(AT_FDCWD, parent_path(path), O_PATH, RESOLVE_NO_SYMLINKS),
                        git::parse_config(git::read_regular(path).value_or("")).entries});
  }
}

std::optional<Verdict> ProjectCalls::answer(const Call& call) const {
  return call.number() == SYS_openat ? list_parent(call) : replace_config(call);
}

// Some runtimes list every folder above the project, and stop if they cannot. A Landlock rule for
// that would open the names in all that lies below, so they get an empty folder.
std::optional<Verdict> ProjectCalls::list_parent(const Call& call) const try {
  const int flags = call.int_argument(2);
  if ((flags & confine::kBareListing.mask) != confine::kBareListing.flags) return std::nullopt;
  const std::string path =
      path_of(call.resolve(call.int_argument(0), call.read_string(call.argument(1))).get());
  if (!path.starts_with('/') || !is_within(context_.project_folder, path) ||
      call.rules().decide(rules::PathAccess{path, rules::Operation::List}).allowed()) {
    return std::nullopt;
  }
  const Fd empty =
      checked_fd(open_at(context_.init.empty_folder.get(), ".", O_RDONLY | O_DIRECTORY));
  return Verdict::value(call.give_fd(empty.get(), (flags & O_CLOEXEC) != 0));
} catch (const CallError&) {
  return std::nullopt;  // the kernel will say why
}

// git changes its config by renaming config.lock over it.
std::optional<Verdict> ProjectCalls::replace_config(const Call& call) const {
  static const int rename = confine::syscall_number("rename");
  static const int renameat = confine::syscall_number("renameat");
  const bool plain = call.number() == rename;
  const bool with_folders =
      call.number() == renameat || (call.number() == SYS_renameat2 && call.int_argument(4) == 0);
  if (configs_.empty() || (!plain && !with_folders)) return std::nullopt;
  Fd from;
  Fd to;
  try {
    from = folder_of(call, plain ? AT_FDCWD : call.int_argument(0), call.argument(plain ? 0 : 1),
                     "config.lock");
    if (!from) return std::nullopt;
    to = folder_of(call, plain ? AT_FDCWD : call.int_argument(2), call.argument(plain ? 1 : 3),
                   "config");
  } catch (const CallError&) {
    return std::nullopt;
  }
  const FileId id = file_id(from.get());
  const auto config = std::ranges::find(
      configs_, id, [](const OpenConfig& one) { return file_id(one.folder.get()); });
  if (!to || file_id(to.get()) != id || config == configs_.end()) return std::nullopt;

  const Fd lock = checked_fd(
      open_resolved(from.get(), "config.lock", O_PATH, RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV));
  const auto wanted = git::read_regular(fd_link(lock.get()));
  const auto current = git::read_regular("config", git::kLongestText, config->folder.get());
  if (!wanted || !current) throw CallError{EPERM};
  const git::ParsedConfig after = git::parse_config(*wanted);
  if (!after.whole) throw CallError{EINVAL};
  if (const auto change = git::find_harmful_change(
          config->first, git::parse_config(*current).entries, after.entries)) {
    call.refuse("git-config", git::printable_key(*change), rules::Decision::deny(), EPERM);
  }
  if (*wanted != *current) overwrite(config->folder.get(), *wanted, current->size());
  return Verdict::value(checked(unlinkat(from.get(), "config.lock", 0)));
}

}  // namespace sandlock::broker
