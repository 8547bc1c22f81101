// What the model can do. Its files are read and written by programs inside the sandbox, so the
// kernel judges each access.
#pragma once

#include "mcp/session.hpp"
#include "mcp/tool.hpp"

namespace sandlock::mcp {

void add_command_tools(Tools& tools, Session& session);
void add_terminal_tools(Tools& tools, Session& session);
void add_workspace_tools(Tools& tools, Session& session);

}  // namespace sandlock::mcp
