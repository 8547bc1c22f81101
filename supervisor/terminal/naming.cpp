#include "supervisor/terminal/naming.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <array>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"

namespace sandlock::supervisor {

bool can_be_named(int stream) {
  const std::string name = read_link(fd_link(stream)).value_or("");
  if (!name.starts_with("/dev/pts/") || name == "/dev/pts/ptmx") return false;
  if ((fcntl(stream, F_GETFL) & O_ACCMODE) != O_RDWR) return false;
  const Fd again = open_path(name, O_RDWR | O_NOCTTY | O_NONBLOCK);
  return again && file_id(again.get()) == file_id(stream);
}

NamedTerminal::NamedTerminal(int stream, const confine::View& view, int root, int mounts)
    : id_(file_id(stream)), placeholder_(open_inside(root, "/dev/pts/ptmx", O_RDWR | O_NOCTTY)) {
  check(placeholder_.get(), "open a PTY");
  unsigned number = 0;
  check(ioctl(placeholder_.get(), TIOCGPTN, &number), "open a PTY");
  const std::array steps{confine::Mount{confine::Mount::Kind::Bind, cat("/dev/pts/", number),
                                        read_link(fd_link(stream)).value_or(""), true}};
  extend_view(view, mounts, steps);
  node_ = open_inside(root, steps.front().path, O_PATH);
  if (!is(node_.get())) throw SandboxError("cannot give the terminal a name in the sandbox");
}

Fd NamedTerminal::open_like(int stream) const {
  const int kept_flags = fcntl(stream, F_GETFL) & (O_APPEND | O_NONBLOCK);
  Fd terminal = open_path(fd_link(node_.get()), O_RDWR | O_NOCTTY | kept_flags);
  check(terminal.get(), "open the terminal");
  return terminal;
}

}  // namespace sandlock::supervisor
