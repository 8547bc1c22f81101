// A plan as a unified diff, in git's dialect, which `patch -p1` reads too.
#pragma once

#include <functional>

#include "workspace/plan.hpp"

namespace sandlock::workspace {

// The hunks that turn `before` into `after`, with three lines of context.
std::string unified_hunks(std::string_view before, std::string_view after);

struct FilePatch {
  std::string path;
  std::string text;
  size_t added = 0;  // lines
  size_t removed = 0;
  bool is_binary = false;
};

// Past this, a file is only named.
inline constexpr std::int64_t kLargestPatched = std::int64_t{256} << 20U;

// Calls `take` for each file or link that differs from the folder as it is now, but for git's own,
// which `git apply` refuses. Without `with_data`, binary files are only named.
void make_patches(const Record& record, Side side, const Plan& plan, bool with_data,
                  const std::function<void(const FilePatch&)>& take);

}  // namespace sandlock::workspace
