// Describing, listing and rearranging files.
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "e2b/files/calls.hpp"
#include "e2b/wire/encoding.hpp"
#include "e2b/wire/failure.hpp"

namespace sandlock::e2b {
namespace {

constexpr std::string_view kMetadataPrefix = "user.e2b.";
constexpr size_t kAttributeBytes = 4096;
constexpr mode_t kFolderMode = 0755;

Code code_for(int error) {
  switch (error) {
    case ENOENT:
      return Code::NotFound;
    case EEXIST:
    case ENOTEMPTY:
      return Code::AlreadyExists;
    case EACCES:
    case EPERM:
    case EROFS:
    case EBUSY:
      return Code::PermissionDenied;
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
      return Code::DiskFull;
    case EMFILE:
      return Code::ResourceExhausted;
    case ENOTDIR:
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case EINVAL:
    case ENXIO:
    case EXDEV:
      return Code::InvalidArgument;
    default:
      return Code::Internal;
  }
}

// A static program has no NSS, so the names come from the file itself.
std::string account_name(const std::string& table, unsigned id) {
  for (const std::string_view line : split(table, '\n')) {
    const auto fields = split(line, ':');
    if (fields.size() > 2 && to_number<unsigned>(fields[2]) == id) return std::string(fields[0]);
  }
  return cat(id);
}

std::string owner_name(uid_t id) {
  if (id == geteuid()) return "user";
  static const std::string kTable = read_file("/etc/passwd").value_or("");
  return account_name(kTable, id);
}

std::string group_name(gid_t id) {
  if (id == getegid()) return "user";
  static const std::string kTable = read_file("/etc/group").value_or("");
  return account_name(kTable, id);
}

std::string permission_text(mode_t mode) {
  std::string text = "-rwxrwxrwx";
  if (S_ISDIR(mode)) text[0] = 'd';
  if (S_ISLNK(mode)) text[0] = 'L';
  for (unsigned bit = 0; bit < 9; ++bit) {
    if ((mode & (1U << bit)) == 0) text[9 - bit] = '-';
  }
  return text;
}

void send_entry(const std::string& path) {
  const auto entry = describe_entry(path);
  // Nothing can exist below a file.
  if (!entry) fail_on("find", path, errno == ENOTDIR ? ENOENT : errno);
  Channel::send(Object().raw("entry", *entry).str());
}

// An empty path would mean the whole home.
std::string named_path(const Call& call, const char* key) {
  if (call.request.text(key).empty()) refuse(cat(quote(key), " is empty"));
  return call.path(key);
}

// The home and /tmp are two mounts here and one on E2B, so a move between them has to copy.
void move_across_mounts(const std::string& source, const std::string& destination) {
  const std::array<const char*, 5> argv{"mv", "-fT", source.c_str(), destination.c_str(), nullptr};
  const pid_t child = fork();
  if (child == 0) {
    // Our own streams lead to the server.
    dup2(STDERR_FILENO, STDIN_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    execvp(argv[0], const_cast<char* const*>(argv.data()));
    _exit(1);
  }
  int status = 0;
  if (child < 0 || retry([&] { return waitpid(child, &status, 0); }) < 0) fail_on("move", source);
  if (status != 0) {
    throw Failure(Code::PermissionDenied, cat("cannot move ", quote(source), " to another mount",
                                              "; `mv` in the sandbox gives the reason"));
  }
}

// Appends to `out`, and sends it on whenever it is large.
void list_below(const std::string& path, std::int64_t depth, std::string& out, bool& any) {
  std::vector<std::string> names;
  if (const Fd folder = open_path(path, O_RDONLY | O_DIRECTORY)) {
    for_each_entry(folder.get(),
                   [&](const char* name, unsigned char) { names.emplace_back(name); });
  }
  std::ranges::sort(names);
  for (const std::string& name : names) {
    const std::string inner = join_path(path, name);
    const auto entry = describe_entry(inner);
    if (!entry && errno == ENAMETOOLONG) {
      refuse(cat("the tree has paths of over ", PATH_MAX - 1, " bytes; list fewer levels"));
    }
    if (!entry) continue;
    out += cat(std::exchange(any, true) ? "," : "", *entry);
    if (out.size() >= kHelperPiece) Channel::send(std::exchange(out, {}));
    if (depth > 1 && !read_link(inner)) list_below(inner, depth - 1, out, any);
  }
}

}  // namespace

void fail_on(const char* action, const std::string& path, int error) {
  throw Failure(code_for(error),
                cat("cannot ", action, ' ', quote(path), ": ", describe_errno(error)));
}

std::string_view base_name(std::string_view path) {
  return path == "/" ? path : path.substr(path.rfind('/') + 1);
}

void require_folder(const std::string& path) {
  if (!open_path(path, O_RDONLY | O_DIRECTORY)) fail_on("open the folder", path);
}

void make_parents(const std::string& path) {
  const std::string parent = parent_path(path);
  if (!make_folders(parent, kFolderMode)) fail_on("create the folder", parent);
}

TextMap read_metadata(const std::string& path) {
  TextMap metadata;
  std::array<char, kAttributeBytes * 2> names;
  const ssize_t size = listxattr(path.c_str(), names.data(), names.size());
  if (size <= 0) return metadata;
  for (const std::string_view name : split({names.data(), static_cast<size_t>(size)}, '\0')) {
    if (!name.starts_with(kMetadataPrefix)) continue;
    std::array<char, kAttributeBytes> value;
    const ssize_t length =
        getxattr(path.c_str(), std::string(name).c_str(), value.data(), value.size());
    if (length < 0) continue;
    metadata.emplace(name.substr(kMetadataPrefix.size()), std::string(value.data(), length));
  }
  return metadata;
}

bool write_metadata(int file, const TextMap& metadata) {
  for (const auto& [key, value] : read_metadata(fd_link(file))) {
    if (fremovexattr(file, cat(kMetadataPrefix, key).c_str()) != 0) return false;
  }
  return std::ranges::all_of(metadata, [&](const auto& item) {
    const auto& [key, value] = item;
    return fsetxattr(file, cat(kMetadataPrefix, key).c_str(), value.data(), value.size(), 0) == 0;
  });
}

std::optional<std::string> describe_entry(const std::string& path) {
  struct stat own{};
  if (lstat(path.c_str(), &own) != 0) return std::nullopt;
  Object entry;
  // As in envd, a link has the type and mode of its target.
  struct stat target = own;
  if (S_ISLNK(own.st_mode)) {
    const auto resolved = stat(path.c_str(), &target) == 0 ? real_path(path) : std::nullopt;
    entry.text("symlinkTarget", resolved ? *resolved : read_link(path).value_or(""));
  }
  const char* type = S_ISLNK(target.st_mode) ? "FILE_TYPE_SYMLINK" : "FILE_TYPE_FILE";
  // Protobuf's timestamps end with the year 9999.
  const std::chrono::seconds seconds(std::clamp<time_t>(own.st_mtim.tv_sec, 0, 253'402'300'799));
  const Time modified(seconds + std::chrono::milliseconds(own.st_mtim.tv_nsec / 1'000'000));
  entry.text("name", base_name(path))
      .text("type", S_ISDIR(target.st_mode) ? "FILE_TYPE_DIRECTORY" : type)
      .text("path", path)
      .text("size", cat(own.st_size))
      .number("mode", target.st_mode & ACCESSPERMS)
      .text("permissions", permission_text(own.st_mode))
      .text("owner", owner_name(own.st_uid))
      .text("group", group_name(own.st_gid))
      .text("modifiedTime", format_time(modified));
  if (const TextMap metadata = read_metadata(path); !metadata.empty()) {
    entry.text_map("metadata", metadata);
  }
  return entry.str();
}

void stat_entry(const Call& call) {
  send_entry(call.path());
}

void list_folder(const Call& call) {
  const std::string path = call.path();
  const std::int64_t depth = call.request.number("depth", 0, UINT_MAX).value_or(1);
  require_folder(path);
  std::string out = R"({"entries":[)";
  bool any = false;
  list_below(path, depth, out, any);
  Channel::send(out + "]}");
}

void make_folder(const Call& call) {
  const std::string path = call.path();
  make_parents(path);
  if (mkdir(path.c_str(), kFolderMode) != 0) {
    const int error = errno;
    const bool taken_by_file = error == EEXIST && !open_path(path, O_PATH | O_DIRECTORY);
    fail_on("create the folder", path, taken_by_file ? ENOTDIR : error);
  }
  send_entry(path);
}

void move_entry(const Call& call) {
  const std::string source = named_path(call, "source");
  const std::string destination = named_path(call, "destination");
  if (!open_path(source, O_PATH | O_NOFOLLOW)) fail_on("move", source);
  make_parents(destination);
  if (rename(source.c_str(), destination.c_str()) != 0) {
    if (errno != EXDEV) fail_on("move", source);
    move_across_mounts(source, destination);
  }
  send_entry(destination);
}

void remove_entry(const Call& call) {
  const std::string path = named_path(call, "path");
  if (open_path(path, O_PATH | O_DIRECTORY | O_NOFOLLOW)) {
    // A folder stays full only if something in it was refused.
    if (!remove_tree(path)) fail_on("remove all of", path, errno == ENOTEMPTY ? EACCES : errno);
  } else if (unlink(path.c_str()) != 0 && errno != ENOENT && errno != ENOTDIR) {
    fail_on("remove", path);
  }
  Channel::send("{}");
}

}  // namespace sandlock::e2b
