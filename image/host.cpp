#include "image/host.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "confine/grants.hpp"
#include "git/object_id.hpp"

namespace sandlock::image {
namespace {

// A change to the tree that `build` makes needs another number.
constexpr std::string_view kRecipe = "host image 1\n";
constexpr mode_t kFolderMode = 0755;
constexpr mode_t kFileMode = 0644;
constexpr std::uint32_t kUser = 1000;
constexpr const char* kHome = "/home/user";
// Each sandbox is lent the present ones.
constexpr auto kLentFiles = std::to_array<std::string_view>({"/etc/hosts", "/etc/resolv.conf"});

// As the default grants name them, so some are links.
std::vector<std::string> granted_folders() {
  std::vector<std::string> folders;
  for (const rules::Grant& grant : confine::default_grants()) {
    if (grant.path == "/etc" || grant.path == "/proc") continue;
    if (open_path(grant.path, O_PATH | O_DIRECTORY)) folders.push_back(grant.path);
  }
  return folders;
}

// The tree holds the host's links, which must not lead our own writes out of it.
void put_folder(const std::string& rootfs, const std::string& path, mode_t mode = kFolderMode) {
  if (path == "/") return;
  put_folder(rootfs, parent_path(path));
  const std::string whole = rootfs + path;
  if (open_path(whole, O_PATH | O_DIRECTORY | O_NOFOLLOW)) return;
  unlink(whole.c_str());
  if (mkdir(whole.c_str(), S_IRWXU) != 0 || chmod(whole.c_str(), mode) != 0) {
    fail(cat("create ", quote(whole)));
  }
}

void put_file(const std::string& rootfs, const std::string& path, std::string_view text,
              mode_t mode = kFileMode) {
  const std::string whole = rootfs + path;
  unlink(whole.c_str());
  const Fd file = open_path(whole, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
  if (!file || !write_all(file.get(), text) || fchmod(file.get(), mode) != 0) {
    fail(cat("write ", quote(whole)));
  }
}

void furnish(const std::string& rootfs) {
  for (const char* path :
       {"/dev", "/proc", "/etc/profile.d", kHome, "/mnt", "/root", "/run", "/srv", "/var"}) {
    put_folder(rootfs, path);
  }
  for (const char* path : {"/tmp", "/var/tmp"}) put_folder(rootfs, path, ACCESSPERMS | S_ISVTX);
  for (const std::string_view path : kLentFiles) put_file(rootfs, std::string(path), "");
  // The first line with a name or a number is the one that counts.
  put_file(rootfs, "/etc/passwd",
           cat("user:x:", kUser, ':', kUser, "::", kHome, ":/bin/bash\n",
               read_file("/etc/passwd").value_or("")));
  put_file(rootfs, "/etc/group",
           cat("user:x:", kUser, ":\n", read_file("/etc/group").value_or("")));
  put_file(rootfs, "/etc/profile.d/sandlock.sh",
           "# /usr is read-only, so pip and npm install there.\nPATH=$HOME/.local/bin:$PATH\n");
}

}  // namespace

std::vector<std::string> host_folders() {
  std::vector<std::string> folders;
  for (const std::string& path : granted_folders()) {
    const std::string real = real_path(path).value_or(path);
    if (std::ranges::none_of(folders, [&](const auto& one) { return is_within(real, one); })) {
      folders.push_back(real);
    }
  }
  return folders;
}

HostSurvey::HostSurvey() : stamps_(kRecipe) {
  for (const std::string& path : granted_folders()) {
    if (parent_path(path) == "/" && read_link(path)) add(path);
  }
  add("/etc");
}

void HostSurvey::add(const std::string& path) {
  struct stat info{};
  if (std::ranges::count(kLentFiles, path) > 0 || lstat(path.c_str(), &info) != 0) return;
  const mode_t needed = S_ISDIR(info.st_mode) ? S_IROTH | S_IXOTH : S_IROTH;
  if ((info.st_mode & needed) != needed) return;
  const std::string target = S_ISLNK(info.st_mode) ? read_link(path).value_or(".") : "";
  items_.push_back({path, info.st_mode, target});
  stamps_ += cat(path, '\0', target, '\0');
  if (S_ISREG(info.st_mode)) stamps_ += cat(info.st_ctim.tv_sec, '.', info.st_ctim.tv_nsec, '\0');
  if (!S_ISDIR(info.st_mode)) return;
  std::vector<std::string> names;
  const Fd folder = open_path(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  for_each_entry(folder.get(), [&](const char* name, unsigned char) { names.emplace_back(name); });
  std::ranges::sort(names);
  for (const std::string& name : names) add(join_path(path, name));
}

std::string HostSurvey::id() const {
  return to_hex(git::blob_id(stamps_, git::kSha256Size));
}

Config HostSurvey::build(const std::string& rootfs) const {
  Config config{
      .env = {cat("PATH=", kHome,
                  "/.local/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"),
              "PIP_BREAK_SYSTEM_PACKAGES=1", cat("NPM_CONFIG_PREFIX=", kHome, "/.local")},
      .working_dir = kHome,
      .user = {{kUser, kUser}},
      .homes = {{0, "/root"}, {kUser, kHome}},
      .is_host = true};
  if (mkdir(rootfs.c_str(), S_IRWXU) != 0 || chmod(rootfs.c_str(), kFolderMode) != 0) {
    fail("create the image's folder");
  }
  for (const auto& [path, mode, target] : items_) {
    if (S_ISDIR(mode)) {
      put_folder(rootfs, path);
    } else if (S_ISLNK(mode)) {
      check(symlink(target.c_str(), (rootfs + path).c_str()), cat("copy ", quote(path)));
    } else if (const auto text = S_ISREG(mode) ? read_file(path) : std::nullopt) {
      put_file(rootfs, path, *text, (mode & ACCESSPERMS) | S_IRUSR | S_IWUSR);
      config.size += text->size();
    }
  }
  for (const std::string& path : host_folders()) put_folder(rootfs, path);
  furnish(rootfs);
  return config;
}

}  // namespace sandlock::image
