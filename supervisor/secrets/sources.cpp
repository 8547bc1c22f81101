#include "supervisor/secrets/sources.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "base/path.hpp"
#include "base/text.hpp"
#include "policy/http_rules.hpp"
#include "sandlock/error.hpp"

namespace sandlock::supervisor {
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

std::vector<int> value_descriptors(const Policy& policy) {
  std::vector<int> numbers;
  for (const KeptValue& kept : kept_values(policy)) {
    std::string_view name = kept.source.name;
    // That is how a shell names the pipe of <(command).
    const bool is_pipe = kept.source.kind == Source::File && name.starts_with("/dev/fd/");
    if (is_pipe) name.remove_prefix(name.rfind('/') + 1);
    if (is_pipe || kept.source.kind == Source::Descriptor) {
      numbers.push_back(to_number<int>(name).value_or(0));
    }
  }
  return numbers;
}

std::vector<std::string> deny_value_files(Policy& policy) {
  std::vector<std::string> files = value_files(policy);
  for (const std::string& file : files) {
    const std::string pattern = escape_glob(file);
    if (std::ranges::count(policy.fs_denied, pattern) == 0) policy.fs_denied.push_back(pattern);
  }
  return files;
}

void require_closed(const std::vector<std::string>& files, const plan::Plan& plan) {
  for (const std::string& file : files) {
    const auto& brokered = plan.privacy.brokered;
    if (brokered ? brokered->guards.cover_of(file) < rules::Cover::Hidden
                 : plan.rules->decide(rules::PathAccess{file}).allowed()) {
      throw PolicyError(cat("--fs-except opens ", quote(file),
                            ", which holds a secret; narrow it, or move the file"));
    }
  }
}

}  // namespace sandlock::supervisor
