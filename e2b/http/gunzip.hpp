#pragma once

#include "e2b/wire/source.hpp"

namespace sandlock::e2b {

// The content of a gzip stream, in constant memory. Reading throws a Failure if it is damaged.
Source gunzip(Source compressed);

}  // namespace sandlock::e2b
