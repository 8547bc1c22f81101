// The namespaces and mounts that change what a sandbox sees. Every path is absolute and free of
// links; the supervisor has made all the decisions.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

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
};

struct Mount {
  enum class Kind : std::uint8_t {
    Bind,       // `source` is a host path
    Memory,     // a tmpfs; `source` is its options
    Proc,       // of the new pid namespace
    Terminals,  // a devpts of its own
    Mask,
    Folder,  // these three are made in a Memory mount
    File,
    Link,  // to `source`
  };

  Kind kind = Kind::Bind;
  std::string path;  // as seen inside
  std::string source;
  bool read_only = false;
};

struct View {
  std::string option;                // the one to blame if the host refuses namespaces
  std::optional<Identity> identity;  // a user namespace

  // First the host's paths are changed in place, so that this holds wherever they are shown.
  std::optional<Overlay> overlay;
  std::vector<std::string> pinned;  // cannot be renamed or removed; parents first
  std::vector<std::string> frozen;
  std::vector<std::string> hidden;

  // Then they are arranged, parents first. A mount on "/" becomes the root.
  std::vector<Mount> mounts;
  // Set for pid, IPC and UTS namespaces, and a host that is read-only but for `mounts`.
  std::optional<std::string> hostname;
};

// The CLONE_NEW* flags for init; 0 if the view is the host's.
int namespace_flags(const View& view);
// Init calls this first, with one thread and its capabilities in the new namespaces.
void enter_view(const View& view);

// Throws an error that names `view.option`, and what lets this host give namespaces.
[[noreturn]] void refuse_namespaces(const View& view, int error);

}  // namespace sandlock::confine
