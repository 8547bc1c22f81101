// A JSON tree costs many times its text, so its shape is checked before it is built.
#pragma once

#include <string>
#include <string_view>

namespace sandlock {

// Empty if it is nested at most 16 deep and has at most `most_values`; else what it is or has.
std::string json_excess(std::string_view text, size_t most_values);

}  // namespace sandlock
