// Where control sockets live.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.hpp"

namespace sandlock::protocol {

inline constexpr std::string_view kSocketSuffix = ".sock";
inline constexpr std::string_view kLockSuffix = ".lock";
inline constexpr std::string_view kEndedSuffix = ".ended";

// A folder that is ours alone: we own it, its mode is 0700, and it is no link.
struct RuntimeFolder {
  std::string path;
  Fd fd;

  // The names of the files that end in `suffix`, without it.
  [[nodiscard]] std::vector<std::string> names(std::string_view suffix) const;
  // False if there was no such file.
  bool remove(std::string_view name,
              std::string_view suffix) const;  // NOLINT(modernize-use-nodiscard)
  // A new non-blocking socket, bound or connected to a sandbox's place. Empty, with errno set, on
  // failure: EAGAIN means that the supervisor is alive but takes no more callers.
  [[nodiscard]] Fd listen(std::string_view name) const;
  [[nodiscard]] Fd connect(std::string_view name) const;
};

// Every place that may hold this user's sockets, best first, whether it exists or not.
// A login session's is left out once the session is over, unless `even_if_gone`.
std::vector<std::string> runtime_folder_paths(bool even_if_gone = false);
// Those that exist. With `create`, the best one that can be made is made, and comes first.
// Throws if one is not ours alone.
std::vector<RuntimeFolder> runtime_folders(bool create = false);

// Nothing if no live sandbox has that name.
std::optional<Fd> find_sandbox(std::string_view name);
// Throws a SandboxError that suggests the nearest live name.
[[noreturn]] void throw_no_such_sandbox(std::string_view name);
Fd connect_to_sandbox(std::string_view name);

}  // namespace sandlock::protocol
