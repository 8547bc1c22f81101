// A caller's terminal, in a sandbox whose /dev/pts is its own.
#pragma once

#include "base/fd.hpp"
#include "confine/view/view.hpp"

namespace sandlock::supervisor {

// Whether it is a PTY's slave that we could open again, with the same rights.
bool can_be_named(int stream);

// The same terminal, mounted read-only over a PTY of the sandbox's own. There `tty` finds a name
// for it, and chmod cannot touch it.
class NamedTerminal {
 public:
  // `root` and `mounts` are the view's. Throws.
  NamedTerminal(int stream, const confine::View& view, int root, int mounts);

  [[nodiscard]] bool is(int stream) const { return file_id(stream) == id_; }
  [[nodiscard]] Fd open_like(int stream) const;

 private:
  FileId id_;
  Fd placeholder_;  // the master of that PTY, which keeps the name alive
  Fd node_;
};

}  // namespace sandlock::supervisor
