#include "policy/value_files.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "base/path.hpp"
#include "policy/http_rules.hpp"

namespace sandlock {
namespace {

using Source = ValueSource::Kind;

// Their real paths.
std::vector<std::string> value_files(const Policy& policy) {
  std::vector<std::string> files;
  const auto add = [&](const std::string& path) {
    const auto real = real_path(path);
    struct stat info{};
    if (real && stat(real->c_str(), &info) == 0 && S_ISREG(info.st_mode)) files.push_back(*real);
  };
  if (policy.http_key) add(*policy.http_key);
  for (const KeptValue& kept : kept_values(policy)) {
    const auto& [kind, name] = kept.source;
    if (kind != Source::Variable) add(kind == Source::File ? name : "/proc/self/fd/" + name);
  }
  return files;
}

}  // namespace

std::vector<std::string> deny_value_files(Policy& policy) {
  std::vector<std::string> files = value_files(policy);
  for (const std::string& file : files) {
    const std::string pattern = escape_glob(file);
    if (std::ranges::count(policy.fs_denied, pattern) == 0) policy.fs_denied.push_back(pattern);
  }
  return files;
}

}  // namespace sandlock
