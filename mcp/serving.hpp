// `sandlock mcp`, from its settings to the end of its sandbox.
#pragma once

#include <string_view>

namespace sandlock::mcp {

[[noreturn]] void serve(std::string_view settings_descriptor);

}  // namespace sandlock::mcp
