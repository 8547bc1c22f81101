// git's form for a file that has no lines.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace sandlock::workspace {

// The `index` line and the data. A side that is missing has no file. `id_size` is that of the
// repository's object names.
std::string binary_patch(const std::optional<std::string>& before,
                         const std::optional<std::string>& after, size_t id_size);

}  // namespace sandlock::workspace
