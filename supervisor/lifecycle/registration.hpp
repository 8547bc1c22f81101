// A sandbox's hold on its name, and on the files that must go when it does.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "protocol/places.hpp"

namespace sandlock::supervisor {

class Registration {
 public:
  // Chooses the names. Their files are made by `establish`.
  Registration(const std::optional<std::string>& name, bool with_tmpdir);
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration();

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::string& tmpdir() const { return tmpdir_; }
  [[nodiscard]] const protocol::RuntimeFolder& folder() const { return folders_.front(); }
  // Throws if the name is taken.
  void establish();
  [[nodiscard]] Fd listen() const;
  // If our files have been deleted, this takes the name again, or a like one if that has gone to
  // another. True if a new socket is needed.
  bool restore();
  void remove_tmpdir();
  void release();

 private:
  bool claim();
  void take_over_files();
  [[nodiscard]] bool holds_name() const;

  std::vector<protocol::RuntimeFolder> folders_;
  std::string name_;
  std::string tmpdir_;
  bool made_tmpdir_ = false;
  Fd lock_;
};

}  // namespace sandlock::supervisor
