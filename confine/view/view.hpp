// The namespaces and mounts that change what a sandbox sees. Every path is absolute and free of
// links; the supervisor has made all the decisions.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.hpp"
#include "rules/guards.hpp"

namespace sandlock::confine {

// One user and one group: all that an ordinary user may map.
struct Identity {
  uid_t uid = 0;
  gid_t gid = 0;
  uid_t outer_uid = 0;
  gid_t outer_gid = 0;
};

struct Overlay {
  std::string folder;
  std::string upper;
  std::string work;
  std::vector<std::string> between;  // read-only layers, the top one first
};

using rules::Cover;
using Covers = std::map<std::string, Cover>;

// The innermost at or above a path; Open if there is none.
Cover cover_of(const Covers& covers, std::string path);
// "--fs-deny" and so on.
std::string_view flag_of(Cover cover);

struct Mount {
  enum class Kind : std::uint8_t {
    Bind,       // `source` is a host path
    Layered,    // the same, copy-on-write into `layer`; a read-only Bind if the host cannot do that
    Memory,     // a tmpfs; `source` is its options
    Proc,       // of the new pid namespace
    Terminals,  // a devpts of its own
    Folder,     // these three are made in a mount of the sandbox's own, in place of what is there
    File,
    Link,  // to `source`
  };

  Kind kind = Kind::Bind;
  std::string path;  // as seen inside
  std::string source;
  bool read_only = false;
  std::string layer;  // holds `upper` and `work`
  bool closes_devices = false;
};

struct View {
  std::string option;                // the one to blame if the host refuses namespaces
  std::optional<Identity> identity;  // a user namespace

  // First the host's paths are changed in place, so that this holds wherever they are shown.
  std::vector<Overlay> overlays;
  std::vector<std::string> pinned;  // cannot be renamed or removed; parents first
  Covers covers;
  std::map<std::string, std::string> stand_ins;  // files, and the text that they show

  // Then they are arranged, parents first. A mount on "/" becomes the root.
  std::vector<Mount> mounts;
  bool read_only = false;  // all of the host is, but for `mounts`
  bool own_ipc = false;
  std::optional<std::string> hostname;  // set for pid and UTS namespaces
};

// What leads into a view from outside.
struct ViewHandles {
  Fd mounts;        // its namespace
  Fd empty_folder;  // read-only, and with no parent
  Fd segments;      // the list of its own System V shared memory, if it has any
};

// The CLONE_NEW* flags for init; 0 if the view is the host's.
int namespace_flags(const View& view);
// Init calls this first, with one thread and its capabilities in the new namespaces. The handles
// are empty if it has no mounts.
ViewHandles enter_view(const View& view);
// Adds to a view that is in use, from outside. The view has the host's root.
void extend_view(const View& view, int mounts, std::span<const Mount> steps);

// Runs `work` in a child that ends at once, and returns what it threw, if anything. `fork_child`
// acts as fork(2) does, but throws.
std::optional<std::string> attempt_in_child(const std::function<pid_t()>& fork_child,
                                            const std::function<void()>& work);

// Throws an error that names `view.option`, and what lets this host give namespaces.
[[noreturn]] void refuse_namespaces(const View& view, int error);

}  // namespace sandlock::confine
