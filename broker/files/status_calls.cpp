// The calls that only look, which Landlock does not check either. They are here so that a hidden
// file seems empty and a private place is found. One that needs neither is left to the kernel.
#include <sys/inotify.h>
#include <unistd.h>

#include "base/path.hpp"
#include "base/text.hpp"
#include "broker/files/file_broker.hpp"

namespace sandlock::broker {
namespace {

// Nothing if the path cannot be read, as init's cannot.
std::optional<std::string> readable_path(const Call& call, PathArguments where) try {
  return where.path_of(call);
} catch (const CallError&) {
  return std::nullopt;
}

// Nothing where the kernel's answer is the right one.
std::optional<Found> find_other(FileBroker& files, const Call& call, PathArguments where,
                                int flags) {
  const auto path = readable_path(call, where);
  if (!path || path->empty()) return std::nullopt;
  std::optional<Found> found;
  try {
    found = files.lookup.find(call, where.folder_of(call), *path,
                              (flags & AT_SYMLINK_NOFOLLOW) != 0 ? Last::Keep : Last::Follow);
  } catch (const CallError& failure) {
    const bool is_missing = failure.error == ENOENT || failure.error == ENOTDIR;
    if (!is_missing && !files.context.brokered->redirects) return std::nullopt;
    throw;
  }
  if (!found->is(S_IFLNK) && files.covers.on(*found) == rules::Cover::Hidden) {
    if (files.covers.is_absent(*found)) throw CallError{ENOENT};
    return Found::of(duplicate((found->is(S_IFDIR) ? files.empty_folder : files.empty_file).get()));
  }
  return found->redirected ? std::move(found) : std::nullopt;
}

Verdict on_stat(FileBroker& files, const Call& call, PathArguments where, int flags) {
  auto found = find_other(files, call, where, flags);
  if (!found) return Verdict::proceed();
  call.write(call.argument(where.path + 1), &found->info, sizeof found->info);
  return Verdict::value(0);
}

Verdict on_statx(FileBroker& files, const Call& call) {
  const int flags = call.int_argument(2);
  const auto found = find_other(files, call, {0, 1}, flags);
  if (!found) return Verdict::proceed();
  struct statx info{};
  checked(statx(found->file.get(), "", flags | AT_EMPTY_PATH, call.int_argument(3), &info));
  call.write(call.argument(4), &info, sizeof info);
  return Verdict::value(0);
}

Verdict on_access(FileBroker& files, const Call& call, PathArguments where, int flags) {
  const auto found = find_other(files, call, where, flags);
  if (!found) return Verdict::proceed();
  return Verdict::value(checked(faccessat(AT_FDCWD, fd_link(found->file.get()).c_str(),
                                          call.int_argument(where.path + 1), AT_EACCESS)));
}

Verdict on_readlink(FileBroker& files, const Call& call, PathArguments where) {
  const auto found = find_other(files, call, where, AT_SYMLINK_NOFOLLOW);
  if (!found || is_within(found->path, "/proc")) return Verdict::proceed();
  const int room = call.int_argument(where.path + 2);
  if (!found->is(S_IFLNK) || room <= 0) throw CallError{EINVAL};
  const std::string target = read_link("", found->file.get()).value_or("").substr(0, room);
  call.write(call.argument(where.path + 1), target.data(), target.size());
  return Verdict::value(std::ssize(target));
}

Verdict on_getcwd(const FileBroker& files, const Call& call) {
  const auto& redirects = files.context.brokered->redirects;
  const std::string real = read_link(cat("/proc/", call.thread(), "/cwd")).value_or("");
  const std::string path = redirects ? redirects->table()->inside(real) : real;
  if (path == real || real.ends_with(" (deleted)")) return Verdict::proceed();
  if (path.size() >= call.argument(1)) throw CallError{ERANGE};
  call.write(call.argument(0), path.c_str(), path.size() + 1);
  return Verdict::value(std::ssize(path) + 1);
}

}  // namespace

Verdict lead_to_place(FileBroker& files, const Call& call, PathArguments where, Last last) {
  if (!files.context.brokered->redirects || files.steering.is_ours(call)) return Verdict::proceed();
  const auto path = readable_path(call, where);
  if (!path) return Verdict::proceed();
  const int folder = where.folder_of(call);
  const Found found = files.lookup.find(call, folder, *path, last);
  if (!found.has_place() || !Lookup::kernel_misses(call, folder, *path, found))
    return Verdict::proceed();
  return files.steering.steer_to(call, where.path, found.path);
}

void add_status_routes(Routes& routes, FileBroker& files) {
  const auto add = [&](std::string_view name, auto handler, PathArguments where, auto flags_of) {
    routes.add(name, [=, &files](const Call& call) {
      return handler(files, call, where, flags_of(call));
    });
  };
  const auto none = [](const Call&) { return 0; };
  const auto fourth = [](const Call& call) { return call.int_argument(3); };
  add("stat", on_stat, {}, none);
  add("lstat", on_stat, {}, [](const Call&) { return AT_SYMLINK_NOFOLLOW; });
  add("newfstatat", on_stat, {0, 1}, fourth);
  add("access", on_access, {}, none);
  add("faccessat", on_access, {0, 1}, none);
  add("faccessat2", on_access, {0, 1}, fourth);
  routes.add("statx", std::bind_front(on_statx, std::ref(files)));
  routes.add("readlink", [&files](const Call& call) { return on_readlink(files, call, {}); });
  routes.add("readlinkat", [&files](const Call& call) { return on_readlink(files, call, {0, 1}); });
  routes.add("getcwd", std::bind_front(on_getcwd, std::cref(files)));

  add("chdir statfs getxattr listxattr", lead_to_place, {},
      [](const Call&) { return Last::Follow; });
  add("lgetxattr llistxattr", lead_to_place, {}, [](const Call&) { return Last::Keep; });
  add("inotify_add_watch", lead_to_place, {-1, 1}, [](const Call& call) {
    return (call.argument(2) & IN_DONT_FOLLOW) != 0 ? Last::Keep : Last::Follow;
  });
}

}  // namespace sandlock::broker
