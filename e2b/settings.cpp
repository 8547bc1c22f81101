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
#include "policy/options.hpp"

namespace sandlock::e2b {
namespace {

constexpr size_t kShortKey = 20;

}  // namespace

Settings read_settings(std::string_view descriptor) {
  const Fd file(to_number<int>(descriptor).value_or(-1));
  const std::string text = read_all(file.get()).value_or("");
  auto entries = split(text, '\0');
  if (entries.front() != "version=1") {
    throw PolicyError("sandlock-serve is started by the `sandlock serve` that it was built with");
  }
  Settings settings;
  const std::map<std::string_view, std::string*> texts{
      {"host", &settings.host},         {"domain", &settings.domain},
      {"key_file", &settings.key_file}, {"tls_cert", &settings.tls_certificate},
      {"tls_key", &settings.tls_key},   {"access_log", &settings.access_log},
      {"program", &settings.program}};
  for (const std::string_view entry : std::span(entries).subspan(1)) {
    if (entry.empty()) continue;
    const std::string_view name = entry.substr(0, entry.find('='));
    const std::string_view value = entry.substr(std::min(name.size() + 1, entry.size()));
    if (texts.contains(name)) {
      *texts.at(name) = value;
    } else if (name == "port") {
      settings.port = to_number<std::uint16_t>(value).value_or(0);
    } else if (name == "template") {
      settings.templates.emplace_back(value);
    } else if (name == "prepare") {
      settings.prepares = true;
    } else if (const Option* option = find_option(name)) {
      option->set(settings.policy, value);
    } else {
      throw PolicyError(cat("sandlock-serve is older than sandlock: it lacks ", quote(name)));
    }
  }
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
