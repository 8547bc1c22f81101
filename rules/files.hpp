// The rules on files.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "rules/access.hpp"

namespace sandlock::rules {

enum class Level : std::uint8_t {
  Read,    // and execute
  Write,   // everything, metadata too
  Device,  // read, write and ioctl, but no change to the node itself
};

struct Grant {
  std::string path;  // absolute, as seen inside
  Level level = Level::Read;
  bool optional = false;            // it may be missing
  std::vector<std::string> except;  // denied paths below a read grant, which Landlock must skip
  bool public_only = false;         // it leaves out whatever others may not read
  bool indexed = true;              // and may keep an index for that, in /run
};

class FileRules {
 public:
  // `denied` is what --fs-deny matched, and `excepted` what --fs-except did.
  FileRules(std::vector<Grant> grants, std::vector<std::string> denied,
            std::vector<std::string> excepted = {})
      : grants_(std::move(grants)), denied_(std::move(denied)), excepted_(std::move(excepted)) {}

  [[nodiscard]] Decision decide(const PathAccess& access) const;
  [[nodiscard]] Decision within(const FileRules& ceiling) const;

  [[nodiscard]] const std::vector<Grant>& grants() const { return grants_; }
  [[nodiscard]] const std::vector<std::string>& denied() const { return denied_; }
  [[nodiscard]] const std::vector<std::string>& excepted() const { return excepted_; }
  // Whether --fs-deny covers it, which no grant overrides.
  [[nodiscard]] bool denies(const std::string& path) const;
  // Whether the innermost grant around the path is one for reading.
  [[nodiscard]] bool nearest_is_read_only(const std::string& path) const;

 private:
  [[nodiscard]] bool can_list_denied(const std::string& path) const;

  std::vector<Grant> grants_;
  std::vector<std::string> denied_;
  std::vector<std::string> excepted_;
};

// Any grant on these would open other people's terminals; --isolate gives private ones.
bool is_terminal_device(const std::string& path);

}  // namespace sandlock::rules
