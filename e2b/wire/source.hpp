#pragma once

#include <functional>
#include <string_view>

namespace sandlock::e2b {

// Gives the next piece of a stream, valid until the next call. It is empty only at the end.
using Source = std::function<std::string_view()>;

}  // namespace sandlock::e2b
