// Which mechanism holds each promise on this host, and refusing to run when none does.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "confine/filter.hpp"
#include "confine/landlock.hpp"
#include "rules/rules.hpp"
#include "sandlock/policy.hpp"

namespace sandlock::confine {

// In the order of kProtectionNames.
enum class Protection : std::uint8_t { Refer, Truncate, Tcp, IoctlDevice, Signals, Abstract };
enum class Mechanism : std::uint8_t { None, Landlock, Seccomp };

inline constexpr const char* kNoDatagramsReason =
    "below Landlock ABI 10, UDP and Unix datagram sockets need pidfd_getfd, which this host "
    "refuses (in Docker, add --cap-add SYS_PTRACE)";

// What this process is confined by already, so that it cannot have a seccomp listener.
enum class Nesting : std::uint8_t { None, Listener, Unsupervised };

struct Host {
  int abi = 0;
  bool seccomp = false;
  Nesting nesting = Nesting::None;
  bool takes_fds = false;  // pidfd_getfd works

  static Host probe();
  // Throws PolicyError if no sandbox at all can run here.
  void require_usable(bool supervised) const;
  [[nodiscard]] Mechanism mechanism(Protection protection, bool supervised) const;
  // Without pidfd_getfd the broker cannot check a datagram's address, so Landlock has to.
  [[nodiscard]] bool has_datagrams() const { return takes_fds || abi >= 10; }
};

class Enforcement {
 public:
  // Throws PolicyError, by name, for a protection that is missing and not waived.
  Enforcement(const Policy& policy, const Host& host, bool supervised);

  [[nodiscard]] const Host& host() const { return host_; }
  [[nodiscard]] Mechanism by(Protection protection) const {
    return mechanisms_.at(static_cast<size_t>(protection));
  }
  // The layer that holds the grants.
  [[nodiscard]] Handled file_layer() const;
  // The layer that every process of a sandbox shares: scopes, sockets and the network.
  [[nodiscard]] Handled shared_layer() const;
  [[nodiscard]] FilterShape filter(const rules::Needs& needs) const;

 private:
  Host host_;
  std::array<Mechanism, 6> mechanisms_{};
  bool supervised_;
  FilterShape filter_;  // as far as the host decides it
};

void enforce_shared_layer(const Enforcement& enforcement, bool all_threads = false);

}  // namespace sandlock::confine
