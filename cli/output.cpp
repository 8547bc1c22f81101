#include "cli/output.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/text.hpp"

namespace sandlock::cli {

void print(std::string_view text) {
  if (!write_all(STDOUT_FILENO, text)) fail("write to stdout");
}

void complain(std::string_view message) {
  write_all(STDERR_FILENO, cat("sandlock: ", message, '\n'));
}

std::string rough_size(std::uint64_t bytes) {
  constexpr std::uint64_t kKibi = 1024;
  if (bytes < 10 * kKibi * kKibi) return cat((bytes + kKibi - 1) / kKibi, 'K');
  return cat(bytes / kKibi / kKibi, 'M');
}

std::string format_table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t at = 0; at < row.size(); ++at) {
      widths[at] = std::max(widths[at], escape(row[at]).size());
    }
  }
  std::string out;
  for (const auto& row : rows) {
    std::string line;
    for (size_t at = 0; at < row.size(); ++at) {
      const std::string cell = escape(row[at]);
      line += cell + std::string(at + 1 < row.size() ? widths[at] + 2 - cell.size() : 0, ' ');
    }
    out += line.erase(line.find_last_not_of(' ') + 1) + '\n';
  }
  return out;
}

}  // namespace sandlock::cli
