// open and its kin.
#include <linux/openat2.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>

#include "base/path.hpp"
#include "broker/files/file_broker.hpp"
#include "broker/files/proc.hpp"
#include "explain/folders.hpp"

namespace sandlock::broker {
namespace {

struct Opening {
  Found found;
  int flags = 0;
  mode_t mode = 0;

  [[nodiscard]] bool has(int wanted) const { return (flags & wanted) == wanted; }
  // For opening through /proc, where the file is a link and exists.
  [[nodiscard]] int flags_again() const { return (flags & ~(O_CREAT | O_NOFOLLOW)) | O_NOCTTY; }
  // Our copy is closed before the caller goes on, so that its own close is the last.
  [[nodiscard]] Verdict give(const Call& call,
                             Fd file) const {  // NOLINT(performance-unnecessary-value-param)
    return Verdict::value(call.give_fd(checked(file.get()), has(O_CLOEXEC)));
  }
  // As a system call returns. It is not retried, since a signal is how one that blocks is ended.
  [[nodiscard]] int reopen(const Fd& file) const {
    static const Fd own = open_path("/proc/self/fd", O_PATH | O_DIRECTORY);
    return openat(own.get(), std::to_string(file.get()).c_str(), flags_again() | O_CLOEXEC);
  }
};

// A FIFO waits for its other end, and a serial line for its carrier.
bool may_block(const Opening& opening) {
  constexpr unsigned kMemory = 1;
  constexpr unsigned kFirstPty = 136;
  constexpr unsigned kLastPty = 143;
  const Found& found = opening.found;
  if (opening.has(O_NONBLOCK) || !found.has_place()) return false;
  const unsigned kind = major(found.info.st_rdev);
  return found.is(S_IFIFO) ||
         (found.is(S_IFCHR) && kind != kMemory && (kind < kFirstPty || kind > kLastPty));
}

Verdict create_file(FileBroker& files, const Call& call, const Opening& opening) {
  const Found& found = opening.found;
  const bool is_nameless = static_cast<bool>(found.file);  // O_TMPFILE, in this folder
  if (found.slashed && !is_nameless) throw CallError{EISDIR};
  if (is_nameless && !found.is(S_IFDIR)) throw CallError{ENOTDIR};
  files.judge.require(call, rules::Operation::Create, found);
  const CallersMask mask(call.file_mask());
  Fd file(files.wall.run(call, [&] {
    return openat((is_nameless ? found.file : found.folder).get(),
                  is_nameless ? "." : found.name.c_str(),
                  opening.flags | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC, mask.apply(opening.mode));
  }));
  if (!is_nameless) files.covers.note_made(found);
  return opening.give(call, std::move(file));
}

// The kernel would apply fs.protected_regular and fs.protected_fifos, had it seen O_CREAT.
bool is_protected_from_creation(const Found& found) {
  if ((!found.is(S_IFREG) && !found.is(S_IFIFO)) || !found.is_planted()) return false;
  const std::string setting = found.is(S_IFREG) ? "regular" : "fifos";
  return !read_file("/proc/sys/fs/protected_" + setting).value_or("1").starts_with('0');
}

rules::Operation operation_for(const Opening& opening) {
  const Found& found = opening.found;
  const bool writes = (opening.flags & O_ACCMODE) != O_RDONLY;
  if (opening.has(O_CREAT | O_EXCL)) throw CallError{EEXIST};
  if (opening.has(O_DIRECTORY) && !found.is(S_IFDIR)) throw CallError{ENOTDIR};
  if (found.is(S_IFLNK)) throw CallError{ELOOP};
  if (opening.has(O_CREAT) && is_protected_from_creation(found)) throw CallError{EACCES};
  if (found.is(S_IFDIR)) {
    if (writes || opening.has(O_CREAT) || opening.has(O_TRUNC)) throw CallError{EISDIR};
    return rules::Operation::List;
  }
  const bool truncates = opening.has(O_TRUNC) && found.is(S_IFREG);
  return writes || truncates ? rules::Operation::Write : rules::Operation::Read;
}

// For the files that only the broker's own thread can open rightly; nothing for any other.
Fd open_outside_wall(const FileBroker& files, const Call& call, const Opening& opening,
                     rules::Operation operation) {
  const Found& found = opening.found;
  if (Terminals::is_controlling_alias(found)) {
    return files.terminals.open_controlling(call, opening.flags_again());
  }
  const ProcOwner owner = proc_owner(files.context, call, found);
  if (owner == ProcOwner::Sandlock &&
      (operation == rules::Operation::Write || !is_public_proc_file(found.path))) {
    throw CallError{EACCES};
  }
  // A race may have loaded a closed program there, which is about to be killed.
  if (owner == ProcOwner::Workload && last_name(found.path) == "mem" &&
      files.steering.is_checking() &&
      !is_within(found.path, "/proc/" + own_proc_target(call, "/proc/self").value_or(""))) {
    throw CallError{EACCES};
  }
  return owner == ProcOwner::Workload ? checked_fd(Fd(opening.reopen(found.file))) : Fd();
}

// The kernel lets a FIFO on a read-only mount be written.
void refuse_read_only_fifo(const Found& found) {
  struct statvfs mount{};
  if (!found.is(S_IFIFO) || !found.has_place()) return;
  if (fstatvfs(found.file.get(), &mount) != 0 || (mount.f_flag & ST_RDONLY) != 0) {
    throw CallError{EACCES};
  }
}

Verdict open_existing(FileBroker& files, const Call& call, Opening opening) {
  const Found& found = opening.found;
  const rules::Operation operation = operation_for(opening);
  if (files.judge.require_unguarded(call, operation, found) == rules::Cover::Hidden) {
    const Fd& empty = found.is(S_IFDIR) ? files.empty_folder : files.empty_file;
    if (!files.judge.by_grants(call.rules(), operation, found).allowed()) throw CallError{EACCES};
    return opening.give(call, Fd(opening.reopen(empty)));
  }
  if (Fd terminal = files.terminals.open_own(found, opening.flags_again())) {
    return opening.give(call, std::move(terminal));
  }
  files.judge.require_granted(call, operation, found);
  if (files.context.has_image && operation == rules::Operation::Write) refuse_read_only_fifo(found);
  if (Fd file = open_outside_wall(files, call, opening, operation)) {
    return opening.give(call, std::move(file));
  }
  if (may_block(opening)) {
    const auto kept = std::make_shared<const Opening>(std::move(opening));
    return files.wall.answer_apart(call, [kept](const Call& later) {
      Fd file(kept->reopen(kept->found.file));
      return file ? kept->give(later, std::move(file)) : Verdict::error(errno);
    });
  }
  files.caches.fill_folder(found, /*deep=*/false);
  return opening.give(call, Fd(files.wall.run(call, [&] { return opening.reopen(found.file); })));
}

// With --ask, a file that a private place keeps out of sight may be asked for too. Tools are meant
// to find none of their own state there.
Verdict open_covered(FileBroker& files, const Call& call, PathArguments where, Opening opening) {
  const auto& redirects = files.context.brokered->redirects;
  if (!redirects || (opening.flags & (O_ACCMODE | O_CREAT | O_TRUNC)) != O_RDONLY ||
      !call.source().oversight->questions.is_heard()) {
    throw CallError{ENOENT};
  }
  const auto table = redirects->table();
  const auto real =
      real_path(table->inside(call.absolute(where.folder_of(call), where.path_of(call))));
  if (!real || table->leaves_alone(*real) || explain::is_tool_state(*real)) throw CallError{ENOENT};
  try {
    opening.found = Found::of(open_resolved(AT_FDCWD, *real, O_PATH, RESOLVE_NO_SYMLINKS));
    // A grant that reaches it, as -r / does, was not meant to open a private place.
    if (files.judge.by_grants(call.rules(), rules::Operation::Read, opening.found).allowed())
      throw CallError{ENOENT};
    return open_existing(files, call, std::move(opening));
  } catch (const CallError&) {
    throw CallError{ENOENT};
  }
}

Verdict on_open(FileBroker& files, const Call& call, PathArguments where, int flags, mode_t mode) {
  Opening opening{.flags = flags, .mode = mode};
  // It gives no access, and whatever is done with it later is judged by the file that it names.
  if (opening.has(O_PATH)) {
    return lead_to_place(files, call, where, opening.has(O_NOFOLLOW) ? Last::Keep : Last::Follow);
  }
  const bool follows = !opening.has(O_NOFOLLOW) && !opening.has(O_CREAT | O_EXCL);
  const Last if_it_may_be_new = follows ? Last::Create : Last::Entry;
  const Last if_it_exists = follows ? Last::Follow : Last::Keep;
  try {
    opening.found = files.find(call, where, opening.has(O_CREAT) ? if_it_may_be_new : if_it_exists);
  } catch (const CallError& failure) {
    if (failure.error != ENOENT) throw;
    return open_covered(files, call, where, std::move(opening));
  }
  if (!opening.found.file || opening.has(O_TMPFILE)) return create_file(files, call, opening);
  return open_existing(files, call, std::move(opening));
}

}  // namespace

void add_open_routes(Routes& routes, FileBroker& files) {
  routes.add("open", [&files](const Call& call) {
    return on_open(files, call, {}, call.int_argument(1), call.int_argument(2));
  });
  routes.add("openat", [&files](const Call& call) {
    return on_open(files, call, {0, 1}, call.int_argument(2), call.int_argument(3));
  });
  routes.add("creat", [&files](const Call& call) {
    return on_open(files, call, {}, O_WRONLY | O_CREAT | O_TRUNC, call.int_argument(1));
  });
}

}  // namespace sandlock::broker
