#include "protocol/places.hpp"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "policy/checks.hpp"
#include "protocol/recall.hpp"

namespace sandlock::protocol {
namespace {

constexpr const char* kOverride = "SANDLOCK_RUNTIME_DIR";

bool is_ours(const std::string& path) {
  struct stat info{};
  return stat(path.c_str(), &info) == 0 && info.st_uid == geteuid();
}

// Empty if the folder is missing.
Fd open_private_folder(const std::string& path) {
  Fd folder = open_path(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  if (!folder && errno == ENOENT) return {};
  if (!folder && errno != ELOOP && errno != ENOTDIR) {
    fail(cat("open the runtime folder ", quote(path), " (", kOverride, " names another)"));
  }
  struct stat info{};
  if (!folder || fstat(folder.get(), &info) != 0 || info.st_uid != geteuid() ||
      (info.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    throw SandboxError(cat("the runtime folder ", quote(path),
                           " must be a real folder that you own, with mode 0700; fix that, or set ",
                           kOverride));
  }
  return folder;
}

template <class Use>
Fd use_address(const RuntimeFolder& folder, std::string_view name, const Use& use) {
  sockaddr_un address{.sun_family = AF_UNIX};
  std::string path = cat(folder.path, '/', name, kSocketSuffix);
  if (path.size() >= sizeof address.sun_path) {
    path = cat(fd_link(folder.fd.get()), '/', name, kSocketSuffix);
  }
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  Fd made(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (made && use(made.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    made.reset();
  }
  return made;
}

std::optional<Fd> try_each_folder(std::string_view name) {
  for (const RuntimeFolder& folder : runtime_folders()) {
    if (Fd socket = folder.connect(name)) return socket;
    if (errno == EAGAIN) throw SandboxError(cat("sandbox ", quote(name), " does not answer"));
    if (errno != ENOENT && errno != ECONNREFUSED) fail(cat("reach sandbox ", quote(name)));
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::string> RuntimeFolder::names(std::string_view suffix) const {
  std::vector<std::string> found;
  lseek(fd.get(), 0, SEEK_SET);
  for_each_entry(fd.get(), [&](std::string_view file, unsigned char) {
    if (file.ends_with(suffix)) found.emplace_back(file.substr(0, file.size() - suffix.size()));
  });
  return found;
}

bool RuntimeFolder::remove(std::string_view name, std::string_view suffix) const {
  return unlinkat(fd.get(), cat(name, suffix).c_str(), 0) == 0;
}

Fd RuntimeFolder::listen(std::string_view name) const {
  Fd listener = use_address(*this, name, ::bind);
  // The sticky bit is how a broker knows a control socket under any name.
  if (listener &&
      (fchmodat(fd.get(), cat(name, kSocketSuffix).c_str(), S_ISVTX | S_IRUSR | S_IWUSR, 0) != 0 ||
       ::listen(listener.get(), SOMAXCONN) != 0)) {
    listener.reset();
  }
  return listener;
}

Fd RuntimeFolder::connect(std::string_view name) const {
  return use_address(*this, name, ::connect);
}

std::vector<std::string> runtime_folder_paths(bool even_if_gone) {
  if (const auto chosen = environment(kOverride)) return {absolute_path(*chosen)};
  // Found by user id and not through XDG_RUNTIME_DIR, which cron does not set.
  std::vector<std::string> paths;
  const std::string session = geteuid() == 0 ? "/run" : cat("/run/user/", geteuid());
  if (even_if_gone || is_ours(session)) paths.push_back(session + "/sandlock");
  if (const auto home = account_home(); home && is_ours(*home)) {
    paths.push_back(join_path(*home, ".local/state/sandlock/run"));
  }
  // Anyone can take this name first, so it counts only if it is ours or all that we have.
  const std::string shared = cat("/var/tmp/sandlock-", geteuid());
  if (paths.empty() || is_ours(shared) || access(shared.c_str(), F_OK) != 0) {
    paths.push_back(shared);
  }
  return paths;
}

std::vector<RuntimeFolder> runtime_folders(bool create) {
  std::vector<RuntimeFolder> folders;
  const std::vector<std::string> paths = runtime_folder_paths();
  int error = 0;
  for (const std::string& path : paths) {
    Fd folder = open_private_folder(path);
    if (!folder && create && folders.empty()) {
      if (make_folders(path, S_IRWXU)) folder = open_private_folder(path);
      error = errno;
    }
    if (folder) folders.push_back({path, std::move(folder)});
  }
  if (create && folders.empty()) {
    fail(cat("create the runtime folder ", quote(paths.back()), " (", kOverride, " names another)"),
         error);
  }
  return folders;
}

std::optional<Fd> find_sandbox(std::string_view name) {
  check_sandbox_name(name);
  if (auto socket = try_each_folder(name)) return socket;
  return recall_lost_supervisors() ? try_each_folder(name) : std::nullopt;
}

void throw_no_such_sandbox(std::string_view name) {
  std::vector<std::string> others;
  for (const RuntimeFolder& folder : runtime_folders()) {
    if (faccessat(folder.fd.get(), cat(name, kEndedSuffix).c_str(), F_OK, 0) == 0) {
      throw SandboxError(cat("sandbox ", quote(name), " has ended; `sandlock wait` has its status ",
                             "and `sandlock logs` its output"));
    }
    for (std::string& other : folder.names(kSocketSuffix)) {
      if (other != name) others.push_back(std::move(other));
    }
  }
  throw SandboxError(
      cat("no sandbox is named ", quote(name), " (see `sandlock list`)", suggestion(name, others)));
}

Fd connect_to_sandbox(std::string_view name) {
  if (auto socket = find_sandbox(name)) return std::move(*socket);
  throw_no_such_sandbox(name);
}

}  // namespace sandlock::protocol
