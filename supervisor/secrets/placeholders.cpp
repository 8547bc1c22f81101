#include "supervisor/secrets/placeholders.hpp"

#include <sys/file.h>
#include <sys/stat.h>

#include "base/text.hpp"
#include "project/private_home.hpp"
#include "sandlock/error.hpp"

namespace sandlock::supervisor {
namespace {

constexpr size_t kUsualSize = 32;
constexpr std::string_view kMark = "sandlock-";

std::string remembered_letters(const std::string& variable, size_t size) try {
  const std::string path = cat(project::PrivateHome().store(), "/placeholder-", variable);
  const Fd file = open_path(path, O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW, S_IRUSR | S_IWUSR);
  flock(file.get(), LOCK_EX);
  std::string letters = read_all(file.get()).value_or("");
  const std::string more = random_letters(size - std::min(size, letters.size()));
  write_all(file.get(), more);
  return (letters + more).substr(0, size);
} catch (const SandboxError&) {
  return random_letters(size);  // the plan warns that the home will not last
}

}  // namespace

std::string make_placeholder(const Policy& policy, const KeptValue& kept, size_t value_size) {
  const size_t size = value_size < kShortestMasked ? kUsualSize : value_size;
  const std::string_view mark = size >= kUsualSize ? kMark : "";
  const size_t rest = size - mark.size();
  return cat(mark, policy.private_home && kept.is_variable ? remembered_letters(kept.name, rest)
                                                           : random_letters(rest));
}

}  // namespace sandlock::supervisor
