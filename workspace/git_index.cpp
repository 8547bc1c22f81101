#include "workspace/git_index.hpp"

#include "base/text.hpp"
#include "git/index.hpp"
#include "sandlock/error.hpp"

namespace sandlock::workspace {

std::optional<std::uint64_t> index_checksum(const Entry& entry) {
  constexpr std::int64_t kLargestIndex = std::int64_t{256} << 20U;
  if (!S_ISREG(entry.node.mode) || entry.node.size > kLargestIndex) return std::nullopt;
  return git::staged_checksum(read_file(fd_link(entry.handle.get())).value_or(""));
}

std::map<std::string, std::uint64_t> read_indexes(const std::string& folder) try {
  Tree project(folder, /*rights=*/0);
  std::vector<std::string> paths{".git/index"};
  for (const char* parent : {".git/modules", ".git/worktrees"}) {
    for (const std::string& name : project.names(parent)) {
      paths.push_back(cat(parent, '/', name, "/index"));
    }
  }
  std::map<std::string, std::uint64_t> indexes;
  for (const std::string& path : paths) {
    const std::optional<Entry> entry = project.find(path);
    if (const auto sum = entry ? index_checksum(*entry) : std::nullopt) indexes[path] = *sum;
  }
  return indexes;
} catch (const SandboxError&) {
  return {};  // they are then compared as any other file is
}

}  // namespace sandlock::workspace
