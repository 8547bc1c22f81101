#include "puller/fetch/credentials.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "image/image.hpp"
#include "policy/image_reference.hpp"
#include "proxy/secrets/base64.hpp"
#include "puller/shared/common.hpp"

namespace sandlock::puller {
namespace {

std::vector<std::string> login_files() {
  std::vector<std::string> files;
  if (const auto named = environment("REGISTRY_AUTH_FILE")) files.push_back(*named);
  const std::string home = home_folder().value_or("/");
  files.push_back(environment("DOCKER_CONFIG").value_or(home + "/.docker") + "/config.json");
  if (const auto session = environment("XDG_RUNTIME_DIR")) {
    files.push_back(*session + "/containers/auth.json");
  }
  return files;
}

// A key is a URL, whose path means nothing, or a host with perhaps the start of a repository's
// name. The longest start wins.
Json entry_for(const Json& entries, const std::string& registry, const std::string& repository) {
  Json best;
  size_t longest = 0;
  for (const auto& [key, entry] : entries.items()) {
    std::string_view rest = key;
    const size_t scheme = rest.find("://");
    if (scheme != std::string_view::npos) rest.remove_prefix(scheme + 3);
    const std::string_view host = rest.substr(0, rest.find('/'));
    if ((host == "index.docker.io" ? kDefaultRegistry : host) != registry) continue;
    std::string_view start = scheme == std::string_view::npos ? rest.substr(host.size()) : "";
    if (start.ends_with('/')) start.remove_suffix(1);
    if (start == "/v1" || start == "/v2") start = "";
    const bool fits = start.empty() || is_within('/' + repository, start);
    if (!fits || (!best.is_null() && start.size() <= longest)) continue;
    best = entry;
    longest = start.size();
  }
  return best;
}

// Nothing if it has none, which it says by failing.
std::optional<Credentials> ask_keeper(const std::string& keeper, const std::string& registry) {
  const std::string program = "docker-credential-" + keeper;
  const Fd question = make_memfd(
      "registry", (registry == kDefaultRegistry ? "https://index.docker.io/v1/" : registry) + '\n');
  lseek(question.get(), 0, SEEK_SET);
  Pipe answer = make_pipe();
  posix_spawn_file_actions_t streams;
  posix_spawn_file_actions_init(&streams);
  posix_spawn_file_actions_adddup2(&streams, question.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&streams, answer.write.get(), STDOUT_FILENO);
  const std::array<const char*, 3> argv{program.c_str(), "get", nullptr};
  pid_t pid = 0;
  const int error = keeper.find('/') != std::string::npos
                        ? ENOENT
                        : posix_spawnp(&pid, argv[0], &streams, nullptr,
                                       const_cast<char* const*>(argv.data()), environ);
  posix_spawn_file_actions_destroy(&streams);
  if (error != 0) {
    say(image::kStepLine, cat("going on with no login, since ", program, " cannot be run"));
    return std::nullopt;
  }
  answer.write.reset();
  const Json json = Json::parse(read_all(answer.read.get()).value_or(""), nullptr, false);
  retry([&] { return waitpid(pid, nullptr, 0); });
  if (!json.is_object() || json.value("Secret", "").empty()) return std::nullopt;
  const std::string user = json.value("Username", "");
  if (user == "<token>") return Credentials{.identity_token = json["Secret"]};
  return Credentials{proxy::to_base64(cat(user, ':', json.value("Secret", "")))};
}

std::optional<Credentials> find_in(const Json& logins, const std::string& registry,
                                   const std::string& repository) {
  Json keeper = entry_for(member(logins, "credHelpers"), registry, repository);
  if (keeper.is_null()) keeper = member(logins, "credsStore");
  if (keeper.is_string() && !keeper.get<std::string>().empty()) {
    if (auto kept = ask_keeper(keeper, registry)) return kept;
  }
  const Json entry = entry_for(member(logins, "auths"), registry, repository);
  if (!entry.is_object()) return std::nullopt;
  // Written anew, since it goes into a header.
  std::string pair = proxy::from_base64(entry.value("auth", "")).value_or("");
  if (entry.contains("password"))
    pair = cat(entry.value("username", ""), ':', entry.value("password", ""));
  Credentials found{proxy::to_base64(pair), entry.value("identitytoken", "")};
  if (found.basic.empty() && found.identity_token.empty()) return std::nullopt;
  return found;
}

}  // namespace

std::optional<Credentials> find_credentials(const std::string& registry,
                                            const std::string& repository) {
  for (const std::string& path : login_files()) {
    const std::string text = read_file(path).value_or("");
    if (trim(text).empty()) continue;
    try {
      if (auto found = find_in(Json::parse(text), registry, repository)) return found;
    } catch (const Json::exception&) {
      // The library's own message would quote a password.
      throw SandboxError(quote(path) + " is damaged; mend it, or remove it and log in again");
    }
  }
  return std::nullopt;
}

}  // namespace sandlock::puller
