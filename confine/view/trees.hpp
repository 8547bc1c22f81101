// The steps that a view is built from. Each throws.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/fd.hpp"
#include "confine/view/view.hpp"

namespace sandlock::confine {

// An O_PATH descriptor. A link in the path means that it was swapped since the supervisor looked.
Fd locate(const std::string& path, int root = AT_FDCWD);
// A detached copy, with the mounts below it.
Fd copy_tree(const Fd& place);
void attach(const Fd& tree, const Fd& place, const std::string& path);
// Flags are only ever added, so what is read-only stays so in every copy.
void make_read_only(const Fd& tree, unsigned depth = AT_RECURSIVE);
// A detached new file system. `options` are KEY=VALUE words.
Fd make_file_system(const char* type, std::string_view options, unsigned flags);
// Covers the overlay's folder. False, with errno set, if the host cannot.
bool mount_overlay(const Overlay& overlay);

// The detached tree that a step mounts; empty if it mounts none, or a mask.
Fd prepare_mount(const Mount& step);
// For a Folder, a File or a Link.
void make_entry(const Mount& step);

}  // namespace sandlock::confine
