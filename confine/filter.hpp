// The seccomp filter: its variants, and putting one in force.
#pragma once

#include <linux/filter.h>

#include <cerrno>
#include <span>
#include <string>
#include <vector>

#include "base/fd.hpp"
#include "sandlock/policy.hpp"

namespace sandlock::confine {

// NOLINTNEXTLINE(performance-enum-size): the values are combined as `unsigned`
enum Trait : unsigned {
  kBrokered = 1U << 0U,        // there is a broker; without one, what it would judge is refused
  kTrapMetadata = 1U << 1U,    // chmod and its kin
  kTrapSignals = 1U << 2U,     // in place of Landlock's signal scope
  kGuardIoctlOpen = 1U << 3U,  // in place of its device ioctl right
  kGuardTruncate = 1U << 4U,   // in place of its truncate right
  kTrapSend = 1U << 5U,        // sendmsg, whose address is in memory
  kTrapReceive = 1U << 6U,     // so that our DNS answers seem to come from the name server
  kTrapSocket = 1U << 7U,      // the broker makes each socket, since it cannot fetch one later
  kNoDatagrams = 1U << 8U,
  kNoInternet = 1U << 9U,
  kNoUnixSockets = 1U << 10U,
  kPinCores = 1U << 11U,
  kTrapPaths = 1U << 12U,    // for --explain, and with them the calls that are refused
  kTrapLookups = 1U << 13U,  // stat and its kin too, since a private place makes files seem missing
  kProject = 1U << 14U,      // tracing and System V IPC work, and see broker/project_calls.hpp
  kBrokerFiles = 1U << 15U,  // the broker makes every call on a path; see broker/files
  kBrokerPlaces = 1U << 16U,  // and gives the private places, so there is no IPC namespace
  kTrapNames = 1U << 17U,     // accept, and the calls that give an address, for --net-private
  kLayers = 1U << 18U,        // a workspace or an image; see broker/layer_calls.hpp
};

struct FilterShape {
  unsigned traits = 0;
  std::vector<std::string> allowed;  // groups
};

using Filter = std::vector<sock_filter>;

// Ways of opening a file that an older Landlock does not check. The filter refuses them, unless
// --explain has sent every open to the broker, which then must.
struct OpenFlags {
  unsigned mask;
  unsigned flags;
};
std::vector<OpenFlags> refused_open_flags(unsigned traits);
// How a runtime with no C library opens a folder to list it. opendir(3) adds O_NONBLOCK, so it
// stays untrapped.
inline constexpr OpenFlags kBareListing{
    O_DIRECTORY | O_ACCMODE | O_NONBLOCK | O_NOFOLLOW | O_PATH | O_TRUNC, O_DIRECTORY};

// What a filter with no broker says to a request for a listener. The kernel says EBUSY.
inline constexpr int kUnsupervisedErrno = ELOOP;

// With libseccomp.
Filter compile_filter(const FilterShape& shape);
// The built-in copy if there is one, else compile_filter.
Filter make_filter(const FilterShape& shape);

// For --extra-deny-syscall; empty if it adds nothing. Throws PolicyError for an unknown name.
Filter make_denial_filter(const Policy& policy);
// Throws PolicyError if that option leaves no way to execute a command.
void require_exec(const Policy& policy);

struct PrecompiledFilter {
  unsigned traits;
  unsigned first;  // index into precompiled_code()
  unsigned size;
};
std::span<const PrecompiledFilter> precompiled_filters();
std::span<const sock_filter> precompiled_code();

// Confines this thread, and returns the broker's end.
Fd install_brokered_filter(const Filter& filter);
// Confines this thread. Allocates nothing. False, with errno set, on failure.
[[nodiscard]] bool install_on_thread(const Filter& filter);
// Confines every thread.
void install_plain_filter(const Filter& filter);

}  // namespace sandlock::confine
