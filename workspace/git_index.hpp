// `git status` rewrites the index though it stages nothing. Such a refresh is no one's work, so an
// index is compared by what it stages.
#pragma once

#include "workspace/tree.hpp"

namespace sandlock::workspace {

// Nothing if the entry is no index.
std::optional<std::uint64_t> index_checksum(const Entry& entry);

// By path, for the repository at the top of `folder`, its submodules and its work trees.
std::map<std::string, std::uint64_t> read_indexes(const std::string& folder);

}  // namespace sandlock::workspace
