#include "e2b/settings.hpp"

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "e2b/http/secrets.hpp"
#include "e2b/plan/ceiling.hpp"
#include "e2b/wire/notice.hpp"
#include "policy/handover.hpp"

namespace sandlock::e2b {
namespace {

constexpr size_t kShortKey = 20;

}  // namespace

Settings read_settings(std::string_view descriptor) {
  Settings settings;
  const std::map<std::string_view, std::string*> texts{
      {"host", &settings.host},         {"domain", &settings.domain},
      {"key_file", &settings.key_file}, {"tls_cert", &settings.tls_certificate},
      {"tls_key", &settings.tls_key},   {"access_log", &settings.access_log},
      {"program", &settings.program}};
  const auto take = [&](std::string_view name, std::string_view value) {
    if (texts.contains(name)) {
      *texts.at(name) = value;
    } else if (name == "port") {
      settings.port = to_number<std::uint16_t>(value).value_or(0);
    } else if (name == "template") {
      settings.templates.emplace_back(value);
    } else if (name == "prepare") {
      settings.prepares = true;
    } else {
      return false;
    }
    return true;
  };
  settings.policy = read_handover(descriptor, "serve", take);
  return settings;
}

std::string choose_key(const Settings& settings) {
  auto given = environment(kKeyVariable);
  if (!settings.key_file.empty()) {
    given = read_file(settings.key_file);
    if (!given) fail("read the key from " + quote(settings.key_file));
    const auto path = real_path(settings.key_file);
    if (path && can_read(settings.policy, *path)) {
      notice("the key file lies inside a grant, so sandboxes can read it unless it is denied");
    }
  }
  if (!given) return "e2b_" + random_hex(20);
  std::string key(trim(*given));
  if (key.empty() || !std::ranges::all_of(key, [](char c) { return c > ' ' && c <= '~'; })) {
    throw PolicyError("the API key must be one word of printable ASCII");
  }
  for (const std::string& variable : settings.policy.env) {
    if (variable.ends_with('=' + key)) throw PolicyError("--env would give sandboxes the API key");
  }
  if (key.size() < kShortKey) notice("the API key is short enough to be guessed");
  return key;
}

}  // namespace sandlock::e2b
