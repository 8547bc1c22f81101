#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/path.hpp"
#include "base/text.hpp"
#include "cli/learn/inference.hpp"
#include "confine/grants.hpp"
#include "explain/folders.hpp"
#include "explain/sensitive.hpp"
#include "policy/profile/expand.hpp"
#include "policy/profile/marked_paths.hpp"

namespace sandlock::learn {
namespace {

using namespace explain;

mode_t type_of(const std::string& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0 ? status.st_mode & S_IFMT : 0;
}

class FileInference {
 public:
  FileInference(const FileUses& uses, const Policy& known, const std::string& temporary_folder,
                Lesson& lesson)
      : uses_(uses),
        known_(known),
        lesson_(lesson),
        rules_(known, {granted(known, temporary_folder)}) {}

  void run() {
    for (const std::string& path : uses_.entries) add_write(path, true);
    for (const std::string& path : uses_.changed) add_write(path, false);
    drop_nested(writes_);
    for (const std::string& path : uses_.read) add_read(path);
    gather_reads(reads_);
    lesson_.entries.push_back({"filesystem.read", values(reads_, false)});
    lesson_.entries.push_back({"filesystem.write", values(writes_, true)});
    if (own_terminals_ && !known_.isolate) {
      lesson_.entries.push_back({"filesystem.isolate", {"true"}, false});
    }
    if (uses_.sysv_ipc && std::ranges::count(known_.extra_allow_syscalls, "sysv_ipc") == 0) {
      lesson_.entries.push_back({"syscalls.extra_allow", {"\"sysv_ipc\""}});
    }
  }

 private:
  static std::vector<rules::Grant> granted(const Policy& known, const std::string& temporary) {
    auto grants = known.no_defaults ? std::vector<rules::Grant>() : confine::default_grants();
    const auto add = [&](const std::string& path, rules::Level level) {
      if (const auto real = real_path(path)) grants.push_back({*real, level});
    };
    for (const std::string& path : known.fs_readable) add(path, rules::Level::Read);
    for (const std::string& path : known.fs_writable) add(path, rules::Level::Write);
    if (known.workdir) add(*known.workdir, rules::Level::Write);
    grants.push_back({temporary, rules::Level::Write});
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
      add(fd_link(stream), rules::Level::Device);
    }
    return confine::follow_links(std::move(grants));
  }

  [[nodiscard]] bool is_granted(const std::string& path, Operation operation) const {
    return decide_path(rules_, path, operation).allowed();
  }

  // True for what no plain grant should cover.
  bool is_special(const std::string& path, bool writes) {
    if (path == "/dev/ptmx" || path == "/dev/pts/ptmx") own_terminals_ = true;
    if (writes && is_within(path, "/proc")) {
      lesson_.notes.insert("left out: it wrote under /proc, which no profile should allow");
    }
    return rules::is_terminal_device(path) || is_within(path, "/proc");
  }

  void add_write(const std::string& path, bool needs_folder) {
    std::string holder = needs_folder || type_of(path) == S_IFLNK ? parent_path(path) : path;
    if (is_granted(holder, Operation::Write) || is_special(path, true)) return;
    // What the run made, or removed, may not be there the next time.
    std::string made = path;
    for (std::string above = holder; above != "/"; above = parent_path(above)) {
      if (!uses_.created.contains(above) && type_of(above) != 0) continue;
      if (is_shared(above) && type_of(above) == S_IFDIR) break;
      made = above;
      holder = parent_path(above);
    }
    if (uses_.created.contains(holder)) to_create_.insert(holder);
    const bool refused = profile::covers_home(holder);
    const bool in_home = is_within(holder, real_home());
    if ((refused || (in_home && is_shared(holder))) && keep_made_folder(made)) return;
    if (!refused) {
      writes_.insert(holder);
    } else if (type_of(made) == S_IFREG) {
      writes_.insert(made);
      lesson_.notes.insert(cat("left out: making or replacing ", quote(made), " takes all of ",
                               quote(holder), "; only writing it in place is granted"));
    } else {
      lesson_.notes.insert(cat("left out: it made or removed files directly in ", quote(holder),
                               ", which takes all of that folder"));
    }
  }

  // The profile can make a folder beforehand, and so spare the grant of its parent.
  bool keep_made_folder(std::string made) {
    if (!uses_.created.contains(made) || type_of(made) != S_IFDIR) return false;
    if (is_shared(made)) return true;  // it is made along with the folder inside it
    writes_.insert(made);
    to_create_.insert(std::move(made));
    return true;
  }

  void add_read(const std::string& path) {
    const bool is_folder = type_of(path) == S_IFDIR;
    if (is_granted(path, is_folder ? Operation::List : Operation::Read) || is_held(writes_, path) ||
        is_special(path, false) || type_of(path) == 0) {
      return;
    }
    // Programs open the folders on their way, as mkdir -p does, and manage without.
    if (is_folder && is_shared(path) && !uses_.listed.contains(path)) return;
    if (profile::covers_home(path)) {
      lesson_.notes.insert(cat("left out: it listed ", quote(path), ", which takes all of it"));
      return;
    }
    reads_.insert(path);
  }

  std::vector<std::string> values(const Paths& paths, bool writable) {
    std::vector<std::string> all;
    for (const std::string& path : paths) {
      const std::string value = path_value(path);
      all.push_back(to_create_.contains(path) ? cat("{ path = ", value, ", create = true }")
                                              : value);
      if (const auto risk = sensitivity(path, writable); !risk.empty()) {
        lesson_.notes.insert(
            cat("sensitive: ", writable ? "writing " : "reading ", quote(path), " opens ", risk));
      }
    }
    return all;
  }

  const FileUses& uses_;
  const Policy& known_;
  Lesson& lesson_;
  rules::Rules rules_;
  Paths reads_;
  Paths writes_;
  Paths to_create_;
  bool own_terminals_ = false;
};

}  // namespace

std::string path_value(const std::string& path) {
  const std::string home = real_home();
  const bool in_home = home.size() > 1 && is_within(path, home);
  return profile::toml_string(in_home ? '~' + profile::unexpandable(path.substr(home.size()))
                                      : profile::unexpandable(path));
}

void infer_files(const FileUses& uses, const Policy& known, const std::string& temporary_folder,
                 Lesson& lesson) {
  FileInference(uses, known, temporary_folder, lesson).run();
}

}  // namespace sandlock::learn
