// --private-home: the host's folder that holds one project's home, and its caches' layers.
//
//   KEY.d/home            what the sandbox sees as its home
//   KEY.d/gitconfig       the copy that was last put there; given-* are those of --home-file
//   KEY.d/placeholder-*   what stands for each secret
//   KEY.d/layers/N/CACHE  `upper` and `work`; N is a slot that one sandbox holds at a time
#pragma once

#include <string>

#include "base/fd.hpp"

namespace sandlock::project {

class PrivateHome {
 public:
  // The current folder's, made if need be. Throws SandboxError.
  PrivateHome();

  [[nodiscard]] const std::string& store() const { return store_; }
  [[nodiscard]] std::string folder() const { return store_ + "/home"; }
  // Made ready for one mount. Empty if too many sandboxes use this home.
  std::string layer_for(const std::string& cache);
  // What the sandbox has changed in such a file stays until the text that is given changes.
  void put_file(const std::string& path, const std::string& text) const;

  // Throws SandboxError if a sandbox uses it.
  static void remove(const std::string& store);

 private:
  void take_slot();

  std::string store_;
  Fd in_use_;
  std::string slot_;
  Fd slot_lock_;
};

}  // namespace sandlock::project
