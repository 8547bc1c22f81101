// The spellings in which a value may come back, each with what to show in its place.
#pragma once

#include "proxy/secrets/masker.hpp"

namespace sandlock::proxy {

std::vector<Disguise> disguises_for(const std::string& value, const std::string& placeholder);
// Where one value holds another, the inner one may be masked first. This adds what is then left of
// the outer one.
void add_half_masked(std::vector<Disguise>& disguises);

}  // namespace sandlock::proxy
