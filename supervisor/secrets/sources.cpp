#include "supervisor/secrets/sources.hpp"

#include "base/text.hpp"
#include "policy/http_rules.hpp"
#include "sandlock/error.hpp"

namespace sandlock::supervisor {
namespace {

using Source = ValueSource::Kind;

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
