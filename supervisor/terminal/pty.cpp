#include "supervisor/terminal/pty.hpp"

#include <sys/ioctl.h>
#include <sys/socket.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/path.hpp"

namespace sandlock::supervisor {
namespace {

// A backlog and what a PTY can hold must fit in a socket's largest buffer, which is 416 KiB by
// default, so that finish() never has to wait.
constexpr int kSocketBuffer = 32 << 10;
constexpr size_t kPauseAt = 32U << 10U;
constexpr size_t kStaleAt = 160U << 10U;
constexpr int kFinalReads = 64;
constexpr auto kStallLimit = std::chrono::seconds(1);

void set_send_buffer(int socket, int bytes) {
  setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &bytes, sizeof bytes);
}

}  // namespace

Pty::Pty(Loop& loop, int root, protocol::WindowSize size, bool attachable, Collector::Sink tap)
    : loop_(loop), tap_(std::move(tap)), stall_(loop) {
  Fd master = open_inside(root, root < 0 ? "/dev/ptmx" : "/dev/pts/ptmx", O_RDWR | O_NOCTTY);
  check(master.get(), "open a PTY");
  check(unlockpt(master.get()), "unlock a PTY");
  slave_ = Fd(check(ioctl(master.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC), "open a PTY"));
  termios modes{};
  tcgetattr(slave(), &modes);
  modes.c_iflag |= IUTF8;
  tcsetattr(slave(), TCSANOW, &modes);
  master_ = Watch(loop, std::move(master));
  if (attachable) screen_.emplace(loop, size, [this] { regulate(); });
  resize(size);
  regulate();
}

pid_t Pty::foreground_group() const {
  return tcgetpgrp(master());
}

Fd Pty::add_viewer(bool owner) {
  auto [ours, theirs] = make_socket_pair(SOCK_STREAM);
  set_send_buffer(ours.get(), kSocketBuffer);
  Viewer& viewer =
      viewers_.emplace_back(Viewer{++viewers_added_, Watch(loop_, std::move(ours)), owner,
                                   owner ? Viewer::Sync::Live : Viewer::Sync::Stale});
  // A viewer sends nothing, so this means that it has gone.
  viewer.socket.on_readable([this, &viewer] {
    viewers_.remove_if([&](const Viewer& each) { return &each == &viewer; });
    regulate();
  });
  flush(viewer);
  regulate();
  return std::move(theirs);
}

void Pty::resize(protocol::WindowSize size) {
  if (screen_) screen_->resize(size);
  const winsize window{.ws_row = size.rows, .ws_col = size.cols};
  check(ioctl(master(), TIOCSWINSZ, &window), "resize the terminal");
}

bool Pty::read_once() {
  std::array<char, 16384> buffer;
  const ssize_t size = read(master(), buffer.data(), buffer.size());
  if (size <= 0) return false;
  const std::string_view output(buffer.data(), size);
  if (screen_) screen_->feed(output);
  for (Viewer& viewer : viewers_) {
    if (viewer.sync == Viewer::Sync::Stale) continue;
    const bool waiting = !viewer.backlog.empty();
    viewer.backlog += output;
    if (!is_open() || viewer.sync == Viewer::Sync::Repainting) continue;
    if (!waiting) flush(viewer);
    // Only another viewer's progress lets a backlog grow this far.
    if (waiting && !viewer.owner && viewer.backlog.size() > kStaleAt)
      viewer.sync = Viewer::Sync::Stale;
  }
  if (tap_) tap_(output);
  return true;
}

void Pty::flush(Viewer& viewer) {
  if (viewer.sync == Viewer::Sync::Repainting) return;
  while (!viewer.backlog.empty()) {
    const ssize_t sent = send_with_fds(viewer.socket.fd(), viewer.backlog, {});
    if (sent < 0 && errno == EAGAIN) break;
    viewer.backlog.erase(0, sent < 0 ? std::string::npos : sent);
  }
  viewer.socket.on_writable(viewer.backlog.empty() ? Callback() : [this, &viewer] {
    stall_.cancel();
    flush(viewer);
    regulate();
  });
  if (viewer.backlog.empty() && viewer.sync == Viewer::Sync::Stale && screen_) repaint(viewer);
}

void Pty::repaint(Viewer& viewer) {
  viewer.sync = Viewer::Sync::Repainting;
  screen_->repaint([this, id = viewer.id](const std::string& picture) {
    const auto found = std::ranges::find(viewers_, id, &Viewer::id);
    if (found == viewers_.end()) return;
    // CAN ends whatever sequence it was in the middle of.
    found->backlog.insert(0, '\x18' + picture);
    found->sync = Viewer::Sync::Live;
    flush(*found);
  });
}

void Pty::hold(bool held) {
  held_ = held;
  regulate();
}

// Output flows as fast as the fastest viewer takes it, but no faster than the owner does, or than
// the screen can be emulated.
void Pty::regulate() {
  if (!is_open()) return close_if_delivered();
  const auto is_current = [](const Viewer& viewer) { return viewer.sync != Viewer::Sync::Stale; };
  const auto has_room = [&](const Viewer& viewer) {
    return is_current(viewer) && viewer.backlog.size() < kPauseAt;
  };
  const auto holds_back = [&](const Viewer& viewer) {
    return (viewer.owner || viewer.sync == Viewer::Sync::Repainting) && !has_room(viewer);
  };
  const bool all_stalled =
      std::ranges::any_of(viewers_, is_current) && std::ranges::none_of(viewers_, has_room);
  if (!all_stalled) {
    stall_.cancel();
  } else if (!stall_.pending() && std::ranges::none_of(viewers_, holds_back)) {
    stall_.start(kStallLimit, [this] {
      for (Viewer& viewer : viewers_) {
        if (viewer.sync == Viewer::Sync::Live) viewer.sync = Viewer::Sync::Stale;
      }
      regulate();
    });
  }
  const bool wanted = !all_stalled && std::ranges::none_of(viewers_, holds_back) && !held_ &&
                      !(screen_ && screen_->is_behind());
  if (std::exchange(reading_, wanted) == wanted) return;
  master_.on_readable(!wanted ? Callback() : [this] {
    read_once();
    regulate();
  });
}

void Pty::finish(Callback done) {
  if (!is_open()) return;
  state_ = State::Finishing;
  on_finished_ = std::move(done);
  // A read waits for the kernel's pending work before it says that there is nothing. The count
  // bounds a process that was left running and still writes.
  for (int reads = 0; reads < kFinalReads && read_once();) ++reads;
  stall_.cancel();
  master_.release();
  slave_.reset();
  for (Viewer& viewer : viewers_) {
    set_send_buffer(viewer.socket.fd(), 1 << 22);
    flush(viewer);
  }
  close_if_delivered();
}

void Pty::close_if_delivered() {
  if (state_ != State::Finishing ||
      std::ranges::count(viewers_, Viewer::Sync::Repainting, &Viewer::sync) > 0) {
    return;
  }
  state_ = State::Finished;
  viewers_.clear();
  if (on_finished_) std::exchange(on_finished_, nullptr)();
}

}  // namespace sandlock::supervisor
