// Finding what only its owner or group may read.
#pragma once

#include <string>
#include <vector>

namespace sandlock::confine {

// The topmost paths below `folder` that others may not read or enter.
//
// Every mode is read afresh. Listing the folders takes twice as long again, so the listings are
// kept in `index_path`, each for as long as its folder's change time stands.
std::vector<std::string> find_private_files(const std::string& folder,
                                            const std::string& index_path);

}  // namespace sandlock::confine
