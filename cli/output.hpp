// What the program itself prints.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace sandlock::cli {

// To stdout. Throws if it cannot.
void print(std::string_view text);
// One line on stderr, after "sandlock: ".
void complain(std::string_view message);
// In whole K or M.
std::string rough_size(std::uint64_t bytes);
// Aligned columns, one line a row, with every cell escaped.
std::string format_table(const std::vector<std::vector<std::string>>& rows);

}  // namespace sandlock::cli
