// overlayfs renames no folder that is in a lower layer, but it does rename that folder's files.
#pragma once

#include <string>

namespace sandlock::broker {

// Puts a folder of the upper layer, with the same content, in the place of such a one. It does
// nothing to a folder that can be renamed. Returns as a system call does; a failure is undone.
// Only for the wall's thread.
int make_movable(int parent, const std::string& name);

// Whether it is a folder that no rename can replace. overlayfs finds that out too late.
bool is_filled_folder(int parent, const std::string& name);

// Returns once no folder is half moved.
void await_folder_moves();

}  // namespace sandlock::broker
