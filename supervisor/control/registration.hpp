// A sandbox's hold on its name, and on the files that must go when it does.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "protocol/places.hpp"

namespace sandlock::supervisor {

// The name is held by a lock, so it is free the moment that its holder dies. The lock file names
// the private temporary folder, so that whoever comes next can clear up after a crash.
class Registration {
 public:
  // Chooses the names. Their files are made by `establish`, or here if `at_once`.
  Registration(const std::optional<std::string>& name, bool with_tmpdir, bool at_once);
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration() { release(); }

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::string& tmpdir() const { return tmpdir_; }
  [[nodiscard]] const protocol::RuntimeFolder& folder() const { return folders_.front(); }
  // Throws if the name is taken.
  void establish();
  [[nodiscard]] Fd listen() const;
  void remove_tmpdir();
  void release();

 private:
  bool claim();

  std::vector<protocol::RuntimeFolder> folders_;
  std::string name_;
  std::string tmpdir_;
  bool made_tmpdir_ = false;
  Fd lock_;
};

// Removes what sandboxes whose supervisors were killed have left in `folder`.
void sweep_crashed(const protocol::RuntimeFolder& folder);

}  // namespace sandlock::supervisor
