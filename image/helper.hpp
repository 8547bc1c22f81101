// Running sandlock-image, which does all that reads a registry's or an archive's bytes.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace sandlock::image {

// The text is escaped. `is_step` is false if it only says how far the last step has come.
using Progress = std::function<void(const std::string& text, bool is_step)>;

// Returns its result, or throws its error. It dies with the calling thread.
std::string run_helper(const std::vector<std::string>& argv, const Progress& progress);

}  // namespace sandlock::image
