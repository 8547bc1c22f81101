#include "explain/sensitive.hpp"

#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>

#include "base/fd.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "explain/folders.hpp"
#include "policy/profile/marked_paths.hpp"

namespace sandlock::explain {
namespace {

// Places are absolute, or relative to the home folder.
constexpr std::string_view kSecretPlaces =
    ".ssh .gnupg .aws .azure .kube .docker .netrc .npmrc .pypirc .git-credentials .pgpass .my.cnf "
    ".password-store .vault-token .terraform.d .Xauthority .mozilla .thunderbird .pki "
    ".cargo/credentials .cargo/credentials.toml .m2/settings.xml .m2/settings-security.xml "
    ".gradle/gradle.properties .gem/credentials .config/gh .config/gcloud .config/git/credentials "
    ".config/google-chrome .config/chromium .config/rclone .config/containers/auth.json "
    ".local/share/keyrings .local/share/uv/credentials .cache/huggingface/token .codex/auth.json "
    ".claude/.credentials.json .gemini/oauth_creds.json "
    "/etc/shadow /etc/gshadow /etc/ssh /etc/ssl/private /run/secrets";
constexpr std::string_view kSecretNames =
    ".env .env.* id_rsa id_ecdsa id_ed25519 *.key *.p12 *.pfx credentials credentials.json .ssh "
    ".gnupg .aws .netrc .*_history";
constexpr std::string_view kStartUpPlaces =
    ".bashrc .bash_profile .bash_login .bash_logout .bash_aliases .profile .zshrc .zshenv "
    ".zprofile .zlogin .config/fish .xprofile .xinitrc .config/environment.d";
constexpr std::string_view kExecutedPlaces =
    "bin .local/bin .local/lib .cargo .rustup .pyenv .nvm go .npm .m2 .gradle .cache/go-build "
    ".gitconfig .config/git .config/autostart .config/systemd .config/sandlock .vimrc .vim "
    ".config/nvim .local/share/applications /etc /usr /bin /sbin /lib /opt /boot /var/spool/cron";
constexpr std::string_view kDevicePlaces = "/dev/pts /dev/input /dev/mem /dev/kmsg /dev/mapper";

// Whether `path` lies in one of the places, or holds one that exists.
bool touches(const std::string& path, std::string_view places) {
  for (const auto& home : {home_folder(), account_home()}) {
    if (!home) continue;
    const std::string real_home = real_path(*home).value_or(*home);
    for (const std::string_view word : words(places)) {
      const std::string place = join_path(real_home, word);
      if (is_within(path, place)) return true;
      const auto real = real_path(place);
      if (real && (is_within(place, path) || is_within(*real, path) || is_within(path, *real))) {
        return true;
      }
    }
  }
  return false;
}

bool has_secret_name(const std::string& path) {
  const std::string name = path.substr(path.rfind('/') + 1);
  return std::ranges::any_of(words(kSecretNames), [&](std::string_view glob) {
    return fnmatch(std::string(glob).c_str(), name.c_str(), 0) == 0;
  });
}

bool holds_secret_name(const std::string& path) {
  bool found = false;
  if (const Fd folder = open_path(path, O_RDONLY | O_DIRECTORY)) {
    for_each_entry(folder.get(), [&](const char* name, unsigned char) {
      found = found || has_secret_name(name);
    });
  }
  return found;
}

bool is_on_search_path(const std::string& path) {
  const std::string search = environment("PATH").value_or("");
  return std::ranges::any_of(split(search, ':'), [&](std::string_view folder) {
    return folder.starts_with('/') && real_path(std::string(folder)) == path;
  });
}

}  // namespace

std::string_view sensitivity(const std::string& path, bool writable) {
  if (profile::covers_home(path)) return "your whole home folder";
  if (writable && is_tool_state(path) && touches(path, kSecretPlaces)) {
    return "keys or credentials, and code that later runs outside the sandbox";
  }
  if (has_secret_name(path) || has_secret_name(parent_path(path)) || touches(path, kSecretPlaces)) {
    return "keys or credentials";
  }
  if (touches(path, kStartUpPlaces)) return "shell start-up files";
  if (touches(path, kDevicePlaces)) return "other terminals or raw devices";
  if (holds_secret_name(path)) return "a .env or key file in it";
  const bool in_git = path.ends_with("/.git") || path.ends_with("/.git/config") ||
                      path.find("/.git/hooks") != std::string::npos;
  // A tool's cache or settings hold programs, or name them.
  if (writable && (in_git || is_tool_state(path) || is_on_search_path(path) ||
                   touches(path, kExecutedPlaces))) {
    return "code that later runs outside the sandbox";
  }
  return {};
}

std::string_view socket_sensitivity(std::string_view path) {
  const auto holds = [&](std::string_view part) { return path.find(part) != std::string::npos; };
  if (holds("docker") || holds("podman") || holds("containerd") || holds("libvirt")) {
    return "a daemon that can run anything on the host";
  }
  if (holds("agent") || holds("keyring") || holds("ssh")) return "an agent that holds your keys";
  return "a daemon's socket, and all that the daemon will do";
}

bool names_loopback(const std::vector<std::string>& flag) {
  return flag.size() == 2 && flag[0] == "--net-allow" &&
         (flag[1].starts_with("127.") || flag[1].starts_with("[::1]") ||
          flag[1].starts_with("udp://127.") || flag[1].starts_with("udp://[::1]"));
}

std::string_view risk_of(const std::vector<std::string>& flag) {
  if (flag.size() != 2) return {};
  if (flag[0] == "-r" || flag[0] == "-w") return sensitivity(flag[1], flag[0] == "-w");
  if (flag[0] == "--unix-allow") return socket_sensitivity(flag[1]);
  if (flag[0] == "--net-allow-bind") {
    return "a port to other machines";
  }
  if (names_loopback(flag))
    return "a program that runs outside the sandbox, and all that it will do";
  if (flag[0] == "--net-allow" && flag[1].starts_with("169.254.")) {
    return "where cloud machines get their credentials";
  }
  return {};
}

}  // namespace sandlock::explain
