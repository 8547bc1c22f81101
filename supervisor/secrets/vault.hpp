// The values of --secret and --credential, kept where no fork of this process has them.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.hpp"
#include "policy/http_rules.hpp"
#include "protocol/spawn_request.hpp"

namespace sandlock::supervisor {

class Vault {
 public:
  static constexpr size_t kLongestValue = 8192;

  struct Entry {
    KeptValue kept;
    std::string_view value;  // never copied
    std::string placeholder;
  };

  // Loads the values, and replaces them in this process's environment. It must come before any copy
  // of that is made. Throws PolicyError.
  explicit Vault(const Policy& policy);
  Vault(const Vault&) = delete;
  Vault& operator=(const Vault&) = delete;

  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }
  // One on each line.
  [[nodiscard]] Fd as_file() const;
  // Replaces them in a command's variables. Throws PolicyError if an argument holds one.
  void screen(protocol::SpawnRequest& request) const;

 private:
  struct Unmap {
    void operator()(char* pages) const;
  };

  std::string_view load(const KeptValue& kept);
  void clear_environment() const;
  void require_absent(std::string_view text, std::string_view holder) const;

  std::unique_ptr<char, Unmap> pages_;
  size_t used_ = 0;
  std::vector<Entry> entries_;
  std::vector<std::string> warnings_;
};

}  // namespace sandlock::supervisor
