#include "confine/private_files.hpp"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ctime>
#include <tuple>
#include <unordered_map>

#include "base/fd.hpp"
#include "base/path.hpp"
#include "base/text.hpp"

namespace sandlock::confine {
namespace {

// After this come pairs of NUL-terminated strings: a folder's stamp, and its names, each ending in
// a slash. Links are left out, since they are judged by where they lead.
constexpr std::string_view kFormat = "sandlock folder index 1\n";
// A change in the same tick as the listing would leave the change time as it was.
constexpr std::time_t kSettleSeconds = 2;

std::string read_index(const std::string& path) {
  const Fd file = open_path(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  struct stat info{};
  if (fstat(file.get(), &info) != 0 || info.st_uid != geteuid() || (info.st_mode & 077) != 0)
    return "";
  const std::string text = read_all(file.get()).value_or("");
  return text.starts_with(kFormat) ? text.substr(kFormat.size()) : "";
}

// Without a name until it is whole, so that nobody reads half of it and a crash leaves nothing.
void write_index(const std::string& path, const std::string& text) {
  mkdir(parent_path(path).c_str(), S_IRWXU);
  const Fd file = open_path(parent_path(path), O_WRONLY | O_TMPFILE, S_IRUSR | S_IWUSR);
  if (!file || !write_all(file.get(), cat(kFormat, text))) return;
  unlink(path.c_str());
  std::ignore =
      linkat(AT_FDCWD, fd_link(file.get()).c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW);
}

class Search {
 public:
  Search(int top, std::string old_index) : top_(top), old_index_(std::move(old_index)) {
    const auto fields = split(old_index_, '\0');
    for (size_t at = 0; at + 2 < fields.size(); at += 2) listings_[fields[at]] = fields[at + 1];
  }

  // `path` is relative to the top, and empty or ending in a slash.
  void visit(std::string& path, const struct stat& folder) {
    const size_t length = path.size();
    const auto names = list(path, folder);
    if (!names) found.push_back(path.substr(0, length - 1));
    for (const std::string_view name : split(names ? *names : std::string_view(), '/')) {
      if (name.empty()) continue;
      path.replace(length, std::string::npos, name);
      struct stat info{};
      if (fstatat(top_, path.c_str(), &info, AT_SYMLINK_NOFOLLOW) != 0 ||
          (info.st_mode & (S_ISDIR(info.st_mode) ? S_IXOTH : S_IROTH)) == 0) {
        found.push_back(path);
      } else if (S_ISDIR(info.st_mode)) {
        visit(path += '/', info);
      }
    }
  }

  std::vector<std::string> found;
  std::string index;
  bool learnt = false;

 private:
  std::optional<std::string> list(const std::string& path, const struct stat& folder) {
    const std::string stamp = cat(folder.st_dev, ' ', folder.st_ino, ' ', folder.st_ctim.tv_sec,
                                  ' ', folder.st_ctim.tv_nsec);
    const auto known = listings_.find(stamp);
    std::string names(known == listings_.end() ? "" : known->second);
    if (known == listings_.end()) {
      const bool settled = folder.st_ctim.tv_sec + kSettleSeconds < std::time(nullptr);
      const Fd handle = open_at(top_, path + '.', O_RDONLY | O_DIRECTORY);
      const bool whole = for_each_entry(handle.get(), [&](const char* name, unsigned char type) {
        if (type != DT_LNK) names.append(name) += '/';
      });
      if (!whole) return std::nullopt;
      if (!settled) return names;
      learnt = true;
    }
    index.append(stamp).append(1, '\0').append(names) += '\0';
    return names;
  }

  int top_;
  std::string old_index_;
  std::unordered_map<std::string_view, std::string_view> listings_;
};

}  // namespace

std::vector<std::string> find_private_files(const std::string& folder,
                                            const std::string& index_path) {
  const Fd top = open_path(folder, O_PATH | O_DIRECTORY);
  struct stat info{};
  if (fstat(top.get(), &info) != 0) return {folder};
  Search search(top.get(), read_index(index_path));
  std::string path;
  search.visit(path, info);
  if (search.learnt && !index_path.empty()) write_index(index_path, search.index);
  for (std::string& each : search.found) each = each.empty() ? folder : join_path(folder, each);
  return std::move(search.found);
}

}  // namespace sandlock::confine
