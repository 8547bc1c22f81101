// The calls that make, remove and move names.
#include <unistd.h>

#include <cstdio>

#include "base/path.hpp"
#include "base/text.hpp"
#include "broker/files/file_broker.hpp"
#include "broker/files/folder_move.hpp"

namespace sandlock::broker {
namespace {

Found find_free_name(const FileBroker& files, const Call& call, PathArguments where) {
  Found entry = files.find(call, where, Last::Entry);
  if (entry.file && !files.covers.is_absent(entry)) throw CallError{EEXIST};
  return entry;
}

// With an arrow in a name, two pairs of paths could read alike.
Judge::Wording word_pair(const char* verb, const std::string& from, const std::string& to) {
  return Question::Key{verb, cat(shell_quote(from), " -> ", shell_quote(to))};
}

void require_straight_way(const FileBroker& files, const Call& call, const Found& link) {
  if (files.covers.is_on_the_way(link.path)) {
    files.judge.refuse_move(call, rules::Operation::Create, link.path);
  }
}

void require_loose(const FileBroker& files, const Call& call, rules::Operation operation,
                   const Found& entry) {
  files.judge.require_unguarded(call, operation, entry);
  if (files.covers.is_pinned(entry.path)) files.judge.refuse_move(call, operation, entry.path);
}

// `make` takes a folder and a name, and returns as a system call does.
template <class Make>
Verdict make_entry(FileBroker& files, const Call& call, const Found& entry, const Make& make) {
  const std::string name = entry.name_as_given();
  files.wall.run(call, [&] { return make(entry.folder.get(), name.c_str()); });
  files.covers.note_made(entry);
  return Verdict::value(0);
}

Verdict on_make(FileBroker& files, PathArguments where, bool is_folder, const Call& call) {
  const Found entry = find_free_name(files, call, where);
  files.judge.require(call, rules::Operation::Create, entry);
  const CallersMask mask(call.file_mask());
  const mode_t mode = mask.apply(call.int_argument(where.path + 1));
  const auto device = static_cast<unsigned>(call.argument(where.path + 2));
  return make_entry(files, call, entry, [&](int folder, const char* name) {
    return is_folder ? mkdirat(folder, name, mode) : mknodat(folder, name, mode, device);
  });
}

Verdict on_symlink(FileBroker& files, PathArguments where, const Call& call) {
  const std::string target = call.read_string(call.argument(0));
  const Found entry = find_free_name(files, call, where);
  require_straight_way(files, call, entry);
  files.judge.require(call, rules::Operation::Create, entry,
                      word_pair("symlink", entry.path, target));
  return make_entry(files, call, entry, [&](int folder, const char* name) {
    return symlinkat(target.c_str(), folder, name);
  });
}

Verdict on_link(FileBroker& files, const Call& call, PathArguments from, PathArguments to,
                int flags) {
  if ((flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH)) != 0) throw CallError{EINVAL};
  const Found source =
      files.find(call, from, (flags & AT_SYMLINK_FOLLOW) != 0 ? Last::Follow : Last::Keep, flags);
  const Found entry = find_free_name(files, call, to);
  files.judge.require_unguarded(call, rules::Operation::Create, entry);
  // As between two mounts, so that a program copies the file if it may. Nobody is asked, since the
  // link would go on giving the file.
  if (files.covers.on(source) != rules::Cover::Open ||
      !files.judge.by_grants(call.rules(), rules::Operation::Link, source).allowed() ||
      !files.judge.by_grants(call.rules(), rules::Operation::Create, entry).allowed()) {
    throw CallError{EXDEV};
  }
  if (source.is(S_IFLNK)) require_straight_way(files, call, entry);
  const std::string link = fd_link(source.file.get());
  return make_entry(files, call, entry, [&](int folder, const char* name) {
    return linkat(AT_FDCWD, link.c_str(), folder, name, AT_SYMLINK_FOLLOW);
  });
}

Verdict on_remove(FileBroker& files, const Call& call, PathArguments where, int flags) {
  const Found entry = files.find(call, where, Last::Entry);
  if (!entry.file) throw CallError{ENOENT};
  if (entry.name == ".") throw CallError{(flags & AT_REMOVEDIR) != 0 ? EINVAL : EISDIR};
  require_loose(files, call, rules::Operation::Remove, entry);
  files.judge.require_granted(call, rules::Operation::Remove, entry);
  files.caches.fill_folder(entry, /*deep=*/false);  // or it would seem empty
  const std::string name = entry.name_as_given();
  return Verdict::value(
      files.wall.run(call, [&] { return unlinkat(entry.folder.get(), name.c_str(), flags); }));
}

// What `entry` holds would come to lie at `to`.
void require_movable(FileBroker& files, const Call& call, const Found& entry, const Found& to) {
  if (entry.is(S_IFLNK)) require_straight_way(files, call, to);
  if (!entry.is(S_IFDIR)) return;
  // As between two mounts. The copy that a program then makes is known to be the sandbox's own.
  if (files.covers.is_private(entry.path) && files.covers.marks_names_in(to.path))
    throw CallError{EXDEV};
  files.caches.fill_folder(to, /*deep=*/false);
  if (const auto guarded = files.covers.find_in_folder(entry, to.path)) {
    files.judge.refuse_move(call, rules::Operation::Rename, *guarded);
  }
  files.caches.fill_folder(entry, /*deep=*/true);
}

Verdict on_rename(FileBroker& files, const Call& call, PathArguments from, PathArguments to,
                  unsigned flags) {
  using rules::Operation;
  const Found source = files.find(call, from, Last::Entry);
  const Found target = files.find(call, to, Last::Entry);
  const bool exchanges = (flags & RENAME_EXCHANGE) != 0;
  if (!source.file || (exchanges && !target.file)) throw CallError{ENOENT};
  if (target.file && (flags & RENAME_NOREPLACE) != 0) throw CallError{EEXIST};
  if (source.name == "." || target.name == ".") throw CallError{EBUSY};
  const Operation arrival = target.file ? Operation::Rename : Operation::Create;
  require_loose(files, call, Operation::Rename, source);
  require_loose(files, call, arrival, target);
  const Judge::Wording wording =
      word_pair(exchanges ? "exchange" : "rename", source.path, target.path);
  try {
    files.judge.require_granted(call, Operation::Rename, source, wording);
  } catch (const CallError&) {
    files.judge.require_granted(call, arrival, target, wording);  // so that both are recorded
    throw;
  }
  files.judge.require_granted(call, arrival, target, wording);
  require_movable(files, call, source, target);
  if (exchanges) require_movable(files, call, target, source);
  const std::string old_name = source.name_as_given();
  const std::string new_name = target.name_as_given();
  const auto rename = [&] {
    return renameat2(source.folder.get(), old_name.c_str(), target.folder.get(), new_name.c_str(),
                     flags);
  };
  const auto is_freed = [&](const Found& moved) {
    return !moved.is(S_IFDIR) || make_movable(moved.folder.get(), moved.name) == 0;
  };
  const bool may_be_layered =
      !files.context.view.overlays.empty() &&
      file_id(source.folder.get()).first == file_id(target.folder.get()).first;
  files.wall.run(call, [&] {
    if (rename() == 0) return 0;
    if (errno != EXDEV || !may_be_layered) return -1;
    if (!exchanges && is_filled_folder(target.folder.get(), target.name)) {
      errno = ENOTEMPTY;
      return -1;
    }
    return is_freed(source) && (!exchanges || is_freed(target)) ? rename() : -1;
  });
  // A folder counts as the sandbox's own only if it made that, too.
  if (!source.is(S_IFDIR)) files.covers.note_made(target);
  return Verdict::value(0);
}

}  // namespace

void add_entry_routes(Routes& routes, FileBroker& files) {
  const auto with_files = [&](auto handler, auto... given) {
    return std::bind_front(handler, std::ref(files), given...);
  };
  constexpr PathArguments kFirst{-1, 0};
  constexpr PathArguments kSecond{-1, 1};
  constexpr PathArguments kFirstAt{0, 1};
  constexpr PathArguments kSecondAt{2, 3};
  routes.add("mkdir", with_files(on_make, kFirst, true));
  routes.add("mkdirat", with_files(on_make, kFirstAt, true));
  routes.add("mknod", with_files(on_make, kFirst, false));
  routes.add("mknodat", with_files(on_make, kFirstAt, false));
  routes.add("symlink", with_files(on_symlink, kSecond));
  routes.add("symlinkat", with_files(on_symlink, PathArguments{1, 2}));
  routes.add("link",
             [=, &files](const Call& call) { return on_link(files, call, kFirst, kSecond, 0); });
  routes.add("linkat", [=, &files](const Call& call) {
    return on_link(files, call, kFirstAt, kSecondAt, call.int_argument(4));
  });
  routes.add("unlink", [=, &files](const Call& call) { return on_remove(files, call, kFirst, 0); });
  routes.add("rmdir", [=, &files](const Call& call) {
    return on_remove(files, call, kFirst, AT_REMOVEDIR);
  });
  routes.add("unlinkat", [=, &files](const Call& call) {
    return on_remove(files, call, kFirstAt, call.int_argument(2));
  });
  routes.add("rename",
             [=, &files](const Call& call) { return on_rename(files, call, kFirst, kSecond, 0); });
  routes.add("renameat", [=, &files](const Call& call) {
    return on_rename(files, call, kFirstAt, kSecondAt, 0);
  });
  routes.add("renameat2", [=, &files](const Call& call) {
    return on_rename(files, call, kFirstAt, kSecondAt, call.int_argument(4));
  });
}

}  // namespace sandlock::broker
