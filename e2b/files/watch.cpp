// Watching a folder.
#include <sys/inotify.h>
#include <unistd.h>

#include <map>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "e2b/files/calls.hpp"
#include "e2b/wire/failure.hpp"
#include "e2b/wire/waiting.hpp"

namespace sandlock::e2b {
namespace {

constexpr size_t kMostQueuedBytes = 8U << 20U;

struct Kind {
  std::uint32_t mask;
  const char* name;
};

constexpr std::uint32_t kAppeared = IN_CREATE | IN_MOVED_TO;
constexpr auto kKinds = std::to_array<Kind>({
    {kAppeared, "EVENT_TYPE_CREATE"},
    {IN_MODIFY, "EVENT_TYPE_WRITE"},
    {IN_DELETE | IN_DELETE_SELF, "EVENT_TYPE_REMOVE"},
    {IN_MOVED_FROM | IN_MOVE_SELF, "EVENT_TYPE_RENAME"},
    {IN_ATTRIB, "EVENT_TYPE_CHMOD"},
});

[[noreturn]] void fail_overflow() {
  throw Failure(Code::ResourceExhausted, "events were lost, because they were not read in time");
}

class Watcher {
 public:
  using Sink = std::function<void(std::string event)>;

  Watcher(const Call& call, Sink sink)
      : root_(call.path()),
        recursive_(call.request.flag("recursive").value_or(false)),
        with_entries_(call.request.flag("includeEntry").value_or(false)),
        sink_(std::move(sink)),
        inotify_(inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) {
    if (!inotify_) fail_on("watch (see fs.inotify.max_user_instances)", root_);
    require_folder(root_);
    add(".", false);
  }

  // Passes on events until the server has something to say, or has left.
  void run() {
    std::array<pollfd, 2> fds{{{STDIN_FILENO, POLLIN, 0}, {inotify_.get(), POLLIN, 0}}};
    do {
      wait_for(fds);
      drain();
    } while (fds[0].revents == 0);
  }

 private:
  static std::string below(const std::string& folder, std::string_view name) {
    return folder == "." ? std::string(name) : join_path(folder, name);
  }

  // With `announce`, what the folder gained before it was watched is reported too.
  void add(const std::string& name, bool announce) {
    const std::string path = join_path(root_, name);
    // Landlock does not cover inotify, so only a folder that opens for listing is watched.
    const Fd folder = open_path(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    if (!folder) return;
    // Without IN_EXCL_UNLINK an upload's nameless staging file would show.
    std::uint32_t mask = IN_EXCL_UNLINK;
    for (const Kind& kind : kKinds) mask |= kind.mask;
    const int watch = inotify_add_watch(inotify_.get(), fd_link(folder.get()).c_str(), mask);
    if (watch < 0) fail_on("watch (see fs.inotify.max_user_watches)", path);
    folders_[watch] = name;
    if (!recursive_) return;
    std::vector<std::string> inner;
    for_each_entry(folder.get(),
                   [&](const char* entry, unsigned char) { inner.push_back(below(name, entry)); });
    for (const std::string& entry : inner) {
      if (announce) report(entry, IN_CREATE);
      add(entry, announce);
    }
  }

  void forget(const std::string& name) {
    std::erase_if(folders_, [&](const auto& item) {
      if (!is_within(item.second, name)) return false;
      inotify_rm_watch(inotify_.get(), item.first);
      return true;
    });
  }

  void report(const std::string& name, std::uint32_t mask) {
    for (const Kind& kind : kKinds) {
      if ((mask & kind.mask) == 0) continue;
      Object event;
      event.text("name", name).text("type", kind.name);
      if (with_entries_ && (mask & (kAppeared | IN_MODIFY | IN_ATTRIB)) != 0) {
        const auto entry = describe_entry(name == "." ? root_ : join_path(root_, name));
        if (entry) event.raw("entry", *entry);
      }
      sink_(event.str());
    }
  }

  void handle(const inotify_event& event) {
    if ((event.mask & IN_Q_OVERFLOW) != 0) fail_overflow();
    const auto folder = folders_.find(event.wd);
    if (folder == folders_.end()) return;
    if ((event.mask & IN_IGNORED) != 0) {
      folders_.erase(folder);
    } else if (event.len == 0) {
      // A sub-folder's own changes are reported by its parent.
      if (folder->second == ".") report(".", event.mask);
    } else {
      const std::string name = below(folder->second, event.name);
      report(name, event.mask);
      if (!recursive_ || (event.mask & IN_ISDIR) == 0) return;
      if ((event.mask & IN_MOVED_FROM) != 0) forget(name);
      if ((event.mask & kAppeared) != 0) add(name, (event.mask & IN_CREATE) != 0);
    }
  }

  void drain() {
    alignas(inotify_event) std::array<char, 64U << 10U> buffer;
    const ssize_t size = read(inotify_.get(), buffer.data(), buffer.size());
    for (ssize_t at = 0; at < size;) {
      const auto* event = reinterpret_cast<const inotify_event*>(buffer.data() + at);
      handle(*event);
      at += static_cast<ssize_t>(sizeof *event + event->len);
    }
  }

  std::string root_;
  bool recursive_;
  bool with_entries_;
  Sink sink_;
  Fd inotify_;
  std::map<int, std::string> folders_;  // by watch; relative to the root, which is "."
};

}  // namespace

void stream_events(const Call& call) {
  Watcher watcher(call, [](const std::string& event) {
    Channel::send(Object().raw("filesystem", event).str());
  });
  Channel::send(R"({"start":{}})");
  watcher.run();
}

void collect_events(const Call& call) {
  std::vector<std::string> events;
  size_t bytes = 0;
  Watcher watcher(call, [&](std::string event) {
    bytes += event.size();
    if (bytes > kMostQueuedBytes) fail_overflow();
    events.push_back(std::move(event));
  });
  for (;;) {
    Channel::end();
    watcher.run();
    if (!call.channel.receive()) return;
    Channel::send(Object().raw("events", json_array(events)).str());
    events.clear();
    bytes = 0;
  }
}

}  // namespace sandlock::e2b
