#pragma once

#include <string_view>

namespace sandlock::e2b {

// By the ending of its name.
std::string_view media_type_of(std::string_view file_name);

}  // namespace sandlock::e2b
