#include "plan/trust_plan.hpp"

#include <linux/openat2.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "policy/http_rules.hpp"

namespace sandlock::plan {
namespace {

// Debian, Fedora, openSUSE and Alpine.
constexpr std::array kSystemBundles{"/etc/ssl/certs/ca-certificates.crt",
                                    "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
                                    "/etc/ssl/cert.pem"};
// With this set, cargo fetches from git by a transport that cannot log in. Without it, cargo reads
// SSL_CERT_FILE.
constexpr const char* kCargoBundle = "CARGO_HTTP_CAINFO";
// Each names a bundle that some client reads in place of its own, or beside it.
constexpr std::array kBundleVariables{"SSL_CERT_FILE",
                                      "CURL_CA_BUNDLE",
                                      "REQUESTS_CA_BUNDLE",
                                      "GIT_SSL_CAINFO",
                                      "NODE_EXTRA_CA_CERTS",
                                      kCargoBundle,
                                      "PIP_CERT",
                                      "AWS_CA_BUNDLE",
                                      "DENO_CERT",
                                      "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"};

std::string java_options(const Plan& plan) {
  constexpr std::string_view kName = "JAVA_TOOL_OPTIONS=";
  const auto given = std::ranges::find_if(
      plan.environment, [&](const std::string& text) { return text.starts_with(kName); });
  return cat(
      given == plan.environment.end() ? std::string(kName) : *given + ' ',
      "-Djavax.net.ssl.trustStore=", shell_quote(join_path(plan.trust_folder, kJavaTrustStore)));
}

}  // namespace

std::vector<std::string> callers_trust() {
  std::vector<std::string> paths;
  const auto* system = std::ranges::find_if(
      kSystemBundles, [](const char* path) { return access(path, R_OK) == 0; });
  if (system != kSystemBundles.end()) paths.emplace_back(*system);
  const auto add = [&](std::string_view path) {
    if (!path.empty() && std::ranges::count(paths, path) == 0) paths.emplace_back(path);
  };
  for (const char* name : kBundleVariables) add(environment(name).value_or(""));
  const std::string folders = environment("SSL_CERT_DIR").value_or("");
  std::ranges::for_each(split(folders, ':'), add);
  return paths;
}

void plan_trust(const Policy& policy, const std::string& tmpdir, Plan& plan) {
  constexpr size_t kSuffixSize = 6;
  plan.trust_folder = cat(tmpdir, "/.sandlock-trust-", random_letters(kSuffixSize));
  Environment variables{java_options(plan)};
  for (const char* name : kBundleVariables) {
    const auto sets_it = [&](const std::string& text) { return text.starts_with(cat(name, '=')); };
    if (name == kCargoBundle && std::ranges::none_of(plan.environment, sets_it)) continue;
    if (std::ranges::none_of(policy.env, sets_it)) {
      variables.push_back(cat(name, '=', join_path(plan.trust_folder, kTrustBundle)));
    }
  }
  // Ours hold the placeholders by now, and --clean-env must not drop them.
  for (const KeptValue& value : kept_values(policy)) {
    if (value.is_variable) variables.push_back(value.name);
  }
  set_variables(plan.environment, variables);
}

void plan_injected_bundles(const Policy& policy, const Setting& setting, bool mounting,
                           view::Draft& draft, const view::Guards& guards) {
  for (const std::string& path : policy.http_inject_ca) {
    const view::Place place = draft.find("--http-inject-ca", path);
    const std::string host = draft.map.host(place.path);
    for (const std::string& link : place.links) {
      if (!draft.is_writable(draft.map.host(parent_path(link)))) continue;
      throw PolicyError(cat("--http-inject-ca: a sandbox could have made the link ", quote(link),
                            "; if you mean ", quote(place.path), ", name that"));
    }
    const Fd file = open_resolved(AT_FDCWD, draft.map.stored(host), O_PATH, RESOLVE_NO_SYMLINKS);
    struct stat info{};
    const bool is_file = fstat(file.get(), &info) == 0 && S_ISREG(info.st_mode);
    // A copy must not open what the sandbox could not read.
    const bool is_open = draft.is_granted(host) && guards.cover_of(host) < confine::Cover::Hidden;
    const auto original = is_file && is_open ? read_file(fd_link(file.get())) : std::nullopt;
    if (!original) {
      throw PolicyError(cat("--http-inject-ca ", quote(path),
                            " is not a file that the sandbox can read; grant it with -r"));
    }
    const std::string text = cat(*original, '\n', setting.authority);
    if (mounting) {
      draft.view.stand_ins[host] = text;
      continue;
    }
    const std::string copy = cat(setting.tmpdir, "/bundle-", draft.view.mounts.size());
    const Fd made = open_path(copy, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR);
    if (!made || !write_all(made.get(), text)) fail(cat("write ", quote(copy)));
    draft.view.mounts.push_back({confine::Mount::Kind::Bind, place.path, copy});
    draft.grants.push_back({copy, rules::Level::Read});
  }
}

}  // namespace sandlock::plan
