#include "broker/files/lookup.hpp"

#include <linux/openat2.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <ranges>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "broker/files/proc.hpp"

namespace sandlock::broker {
namespace {

constexpr int kMostLinksFollowed = 40;

std::string real_name(int file) {
  std::string path = path_of(file);
  if (path.empty()) throw CallError{ENAMETOOLONG};  // what has no name cannot be judged
  return path;
}

}  // namespace

bool Found::is_planted() const {
  struct stat above{};
  constexpr mode_t kShared = S_ISVTX | S_IWOTH;
  return info.st_uid != geteuid() && fstat(folder.get(), &above) == 0 &&
         (above.st_mode & kShared) == kShared && above.st_uid != info.st_uid;
}

Found Found::of(Fd file) {
  Found found{checked_fd(std::move(file))};
  checked(fstat(found.file.get(), &found.info));
  found.path = real_name(found.file.get());
  constexpr std::string_view kDeleted = " (deleted)";
  if (found.path.ends_with(kDeleted)) {
    found.ways.push_back(found.path.substr(0, found.path.size() - kDeleted.size()));
  }
  return found;
}

// No link is ever left to the kernel: it would take /proc/self for the broker's, and know nothing
// of the private places.
class Lookup::Walk {
 public:
  Walk(const Lookup& lookup, const Call& call, Last last)
      : lookup_(lookup), call_(call), last_(last) {
    if (const auto& redirects = lookup.context_.brokered->redirects) table_ = redirects->table();
  }

  Found run(int folder, const std::string& path) {
    if (path.empty()) throw CallError{ENOENT};
    if (!path.starts_with('/')) {
      at_.file = call_.file_of(folder);
      at_.path = real_name(at_.file.get());
    }
    push(path);
    while (!names_.empty()) {
      if (!std::exchange(may_leap_, false) || !leap()) step();
    }
    if (at_.slashed = slashed_; slashed_ && last_ != Last::Entry && at_.file && !at_.is(S_IFDIR)) {
      throw CallError{ENOTDIR};
    }
    std::ranges::move(ways_, std::back_inserter(at_.ways));
    at_.redirected = redirected_;
    return std::move(at_);
  }

 private:
  [[nodiscard]] int here() const { return at_.file ? at_.file.get() : lookup_.root_.get(); }
  [[nodiscard]] bool wants_name() const { return last_ == Last::Create || last_ == Last::Entry; }

  void push(const std::string& path) {
    if (path.starts_with('/')) at_ = {.path = "/"};
    const bool is_tail = names_.empty();
    if (is_tail && path.ends_with('/')) slashed_ = true;
    const auto parts = split(path, '/');
    for (const std::string_view name : parts | std::views::reverse) {
      if (!name.empty() && (name != "." || names_.empty())) names_.emplace_front(name);
    }
    if (names_.empty()) names_.emplace_back(".");
    may_leap_ = true;
  }

  // Takes all the names in one call, or all but the last. False if a link or a place is in the way.
  bool leap() {
    const size_t count = names_.size() - (wants_name() ? 1 : 0);
    if (count == 0) return false;
    std::string way;
    std::string end = at_.path;
    bool climbs = false;
    for (const std::string& name : names_ | std::views::take(count)) {
      if (name == ".." && table_ && !table_->leaves_alone(end)) return false;
      climbs = climbs || name == "..";
      way.append(name).push_back('/');
      if (name != ".") end = name == ".." ? parent_path(end) : join_path(end, name);
    }
    way.pop_back();
    if (table_ && (!table_->leaves_alone(end) || table_->inside(at_.path) != at_.path))
      return false;
    const bool keeps_link = last_ == Last::Keep && !slashed_;
    // In a view of its own, ".." must stop at that view's root.
    Fd file =
        open_resolved(here(), way, O_PATH | (keeps_link ? O_NOFOLLOW : 0),
                      RESOLVE_NO_SYMLINKS | (call_.source().own_mounts ? RESOLVE_BENEATH : 0));
    if (!file && (errno == ELOOP || errno == EXDEV || errno == EAGAIN)) return false;
    at_ = {checked_fd(std::move(file))};
    checked(fstat(at_.file.get(), &at_.info));
    // A folder that was moved meanwhile has another above it.
    at_.path = climbs ? real_name(at_.file.get()) : std::move(end);
    names_.erase(names_.begin(), names_.begin() + static_cast<std::ptrdiff_t>(count));
    return true;
  }

  void step() {
    const std::string name = std::move(names_.front());
    names_.pop_front();
    if (name == "." || name == "..") return step_by_dots(name);
    enter(name);
    if (!at_.file) {
      if (names_.empty() && wants_name()) return;
      throw CallError{ENOENT};
    }
    const bool kept = last_ == Last::Entry || (last_ == Last::Keep && !slashed_);
    if (at_.is(S_IFLNK) && !(names_.empty() && kept)) follow();
  }

  void step_by_dots(const std::string& name) {
    std::optional<std::string> elsewhere;
    if (name == ".." && table_)
      elsewhere = detour(parent_path(table_->inside(at_.path)), parent_path(at_.path));
    at_ =
        Found::of(elsewhere ? open_folder(*elsewhere)
                            : open_at(here(), at_.path == "/" ? "." : name, O_PATH | O_DIRECTORY));
    if (names_.empty() && wants_name()) {
      at_.folder = duplicate(at_.file.get());
      at_.name = ".";
    }
  }

  // The host's path for `inside`, unless that is `plain`.
  std::optional<std::string> detour(const std::string& inside, const std::string& plain,
                                    bool makes_it = false) {
    std::string host = table_->map.host(inside);
    // The way to what is granted stays open, whatever the sandbox has done in its private place.
    struct stat info{};
    if (makes_it) {
      table_->make_way(parent_path(inside));
    } else if (host != inside && table_->leads_to_shown(inside) &&
               lstat(host.c_str(), &info) != 0) {
      host = inside;
    }
    if (host == plain) return std::nullopt;
    redirected_ = true;
    return host;
  }

  static Fd open_folder(const std::string& path) {
    return checked_fd(open_resolved(AT_FDCWD, path, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS));
  }

  void enter(const std::string& name) {
    Found next{.name = name, .path = join_path(at_.path, name)};
    const std::string inside = table_ ? join_path(table_->inside(at_.path), name) : "";
    const bool makes_it = names_.empty() && wants_name();
    if (const auto host = table_ ? detour(inside, next.path, makes_it) : std::nullopt) {
      next = {.folder = open_folder(parent_path(*host)), .name = last_name(*host), .path = *host};
    } else {
      next.folder = at_.file ? std::move(at_.file) : duplicate(here());
    }
    if (table_ && table_->is_in_cache(inside)) lookup_.fill_(inside, next.folder.get());
    next.file = open_at(next.folder.get(), next.name, O_PATH | O_NOFOLLOW);
    if (next.file || errno != ENOENT) checked(fstat(checked(next.file.get()), &next.info));
    at_ = std::move(next);
  }

  void follow() {
    if (++links_ > kMostLinksFollowed) throw CallError{ELOOP};
    if (at_.is_planted()) throw CallError{EACCES};  // as fs.protected_symlinks has it
    if (std::ranges::find(names_, "..") == names_.end()) {
      std::string& way = ways_.emplace_back(at_.path);
      for (const std::string& name : names_) way = name == "." ? way : join_path(way, name);
    }
    const ProcOwner owner = proc_owner(lookup_.context_, call_, at_);
    if (owner != ProcOwner::Nobody) {
      // A magic link, which leads to an open file and not to a name.
      if (owner != ProcOwner::Workload) throw CallError{EACCES};
      at_ = Found::of(open_at(at_.folder.get(), at_.name, O_PATH));
      may_leap_ = true;
      return;
    }
    auto target = own_proc_target(call_, at_.path);
    if (!target) target = read_link("", at_.file.get());
    if (!target || target->empty()) throw CallError{ENOENT};
    at_ = {.file = std::move(at_.folder), .path = parent_path(at_.path)};
    push(*target);
  }

  const Lookup& lookup_;
  const Call& call_;
  Last last_;
  std::shared_ptr<const view::Redirects::Table> table_;
  Found at_;  // with no file, and names still to come, it is the root
  std::deque<std::string> names_;
  std::vector<std::string> ways_;
  int links_ = 0;
  bool may_leap_ = false;
  bool slashed_ = false;
  bool redirected_ = false;
};

Lookup::Lookup(const Context& context, Filler fill)
    : context_(context),
      fill_(std::move(fill)),
      root_(context.init.root ? duplicate(context.init.root.get()) : open_path("/", O_PATH)) {
  check(root_.get(), "open the root folder");
}

Found Lookup::find(const Call& call, int folder, const std::string& path, Last last) const {
  return Walk(*this, call, last).run(folder, path);
}

bool Lookup::kernel_misses(const Call& call, int folder, const std::string& path,
                           const Found& found) try {
  return found.redirected &&
         file_id(call.resolve_as_kernel(folder, path, !found.is(S_IFLNK)).get()) !=
             FileId(found.info.st_dev, found.info.st_ino);
} catch (const CallError&) {
  return true;
}

}  // namespace sandlock::broker
