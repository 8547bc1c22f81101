// A command's own PTY, and relaying its output to any number of viewers.
#pragma once

#include <list>
#include <optional>

#include "supervisor/loop/streams.hpp"
#include "supervisor/terminal/screen.hpp"

namespace sandlock::supervisor {

// Input does not pass through here: clients write to the master themselves, so they know exactly
// what was delivered, and Ctrl-C never queues behind output.
class Pty {
 public:
  // Only an `attachable` one keeps track of its screen. `tap` sees all output, and may be empty.
  // `root` is that of the view whose /dev/pts it belongs in, as for open_inside.
  Pty(Loop& loop, int root, protocol::WindowSize size, bool attachable, Collector::Sink tap);
  Pty(const Pty&) = delete;
  Pty& operator=(const Pty&) = delete;

  [[nodiscard]] int master() const { return master_.fd(); }
  [[nodiscard]] int slave() const { return slave_.get(); }
  [[nodiscard]] pid_t foreground_group() const;

  // Returns the socket to read from. The `owner` sees every byte from the first, and holds the
  // command back when it is slow. Anyone else starts from the current screen.
  Fd add_viewer(bool owner);
  void resize(protocol::WindowSize size);
  // While it is held no output is read, so the command soon has to wait.
  void hold(bool held);
  // Hands every viewer the rest of the output, and closes the PTY. `done` is called at once, unless
  // a viewer is waiting to be repainted.
  void finish(Callback done = nullptr);
  [[nodiscard]] bool is_open() const { return state_ == State::Open; }

 private:
  enum class State : std::uint8_t { Open, Finishing, Finished };

  struct Viewer {
    enum class Sync : std::uint8_t {
      Live,
      Stale,       // it has missed output, and is repainted when it reads again
      Repainting,  // its backlog goes out once the picture has been put in front
    };

    std::uint64_t id = 0;
    Watch socket;
    bool owner = false;
    Sync sync = Sync::Live;
    std::string backlog;
  };

  bool read_once();
  void flush(Viewer& viewer);
  void repaint(Viewer& viewer);
  void regulate();
  void close_if_delivered();

  Loop& loop_;
  Watch master_;
  Fd slave_;  // held so that the master never reports a hang-up
  std::optional<Screen> screen_;
  Collector::Sink tap_;
  std::list<Viewer> viewers_;
  Timer stall_;
  bool reading_ = false;
  bool held_ = false;
  State state_ = State::Open;
  std::uint64_t viewers_added_ = 0;
  Callback on_finished_;
};

}  // namespace sandlock::supervisor
