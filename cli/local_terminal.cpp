#include "cli/local_terminal.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "base/fd.hpp"
#include "base/signals.hpp"

namespace sandlock::cli {

std::optional<protocol::WindowSize> local_window_size() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    winsize size{};
    if (ioctl(stream, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 && size.ws_col > 0) {
      return protocol::WindowSize{std::min(size.ws_row, protocol::WindowSize::kLargest),
                                  std::min(size.ws_col, protocol::WindowSize::kLargest)};
    }
  }
  return std::nullopt;
}

void LocalTerminal::enter() {
  if (std::exchange(entered_, true)) return;
  // In the background this stops us until `fg`, so the modes that we save are not a prompt's.
  tcdrain(STDIN_FILENO);
  if (termios modes{}; tcgetattr(STDIN_FILENO, &modes) == 0) {
    saved_ = modes;
    cfmakeraw(&modes);
    tcsetattr(STDIN_FILENO, TCSANOW, &modes);
  }
  if (isatty(STDOUT_FILENO) != 0) {
    write_all(STDOUT_FILENO, (modes_.alternate_screen() ? "\x1b[?1049h" : "") + modes_.replay());
  }
}

void LocalTerminal::leave() {
  if (!std::exchange(entered_, false)) return;
  const sigset_t stop = signal_set({SIGTTOU});
  sigset_t before;
  pthread_sigmask(SIG_BLOCK, &stop, &before);
  if (saved_) tcsetattr(STDIN_FILENO, TCSANOW, &*saved_);
  if (isatty(STDOUT_FILENO) != 0) write_all(STDOUT_FILENO, modes_.undo());
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace sandlock::cli
