// Paths, folders and the user's places.
#pragma once

#include <fcntl.h>
#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/fd.hpp"

namespace sandlock {

// Absolute and free of links; nothing, with errno set, if the path does not resolve.
std::optional<std::string> real_path(const std::string& path);
std::optional<std::string> read_link(const std::string& path, int folder = AT_FDCWD);
// `path` if it is absolute, else `folder`/`path`.
std::string join_path(std::string_view folder, std::string_view path);
inline constexpr const char* kDeletedFolder =
    "the current folder has been deleted; change to one that exists";
// Anchored at the current folder, with links left alone. Throws if there is none.
std::string absolute_path(std::string_view path);
std::string parent_path(std::string_view path);
// What follows the last slash.
std::string last_name(std::string_view path);
// Opens `path` in the view whose root folder is `root`, or in our own if that is -1.
Fd open_inside(int root, const std::string& path, int flags);
// A pattern that matches `path` alone.
std::string escape_glob(std::string_view path);
// Whether `path` is `folder` or lies below it. Both are absolute and normal.
bool is_within(std::string_view path, std::string_view folder);

// `path`, which lies within `from`, as it would be if `from` were `to`.
std::string rebase(std::string_view path, std::string_view from, std::string_view to);

// Calls `visit(name, d_type)` for each entry but "." and "..", from the descriptor's position on.
// False if the folder could not be read to its end.
bool for_each_entry(int folder, const std::function<void(const char*, unsigned char)>& visit);
// Like mkdir -p. False, with errno set, on failure.
bool make_folders(const std::string& path, mode_t mode);
// Removes a tree of any depth and with any modes, following no link. True if it is gone.
bool remove_tree(const std::string& path, int folder = AT_FDCWD);

// The real path of the running program. Throws.
std::string own_program();
// One of our own programs, beside that one or in ../libexec/sandlock. Throws.
std::string find_helper(const std::string& name, const std::string& program = own_program());
// The value of an environment variable, unless it is unset or empty.
std::optional<std::string> environment(const char* name);
// From /etc/passwd, so that it does not depend on the environment; else $HOME.
std::optional<std::string> account_home();
// $HOME if it is absolute, else the account's.
std::optional<std::string> home_folder();

}  // namespace sandlock
