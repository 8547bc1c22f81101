// Reading a workspace at one instant, whether it is kept or its sandbox is live.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "workspace/workspace.hpp"

namespace sandlock::workspace {

// A live sandbox stands still until `read` returns, so that must wait for nobody. `socket` leads to
// it; with none, a kept workspace of that name comes first. Throws if the sandbox ends meanwhile.
void read_still(const std::string& name, Fd socket, const std::function<void(Workspace&)>& read);

// Returns the snapshot's name. With none given, it gets one and will go by itself in time.
std::string take_snapshot(const std::string& of, Fd socket, const std::optional<std::string>& name);

}  // namespace sandlock::workspace
