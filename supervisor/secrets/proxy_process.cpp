#include "supervisor/secrets/proxy_process.hpp"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "plan/trust_plan.hpp"

namespace sandlock::supervisor {
namespace {

namespace wire = protocol::proxy;

// In a session of its own, so that the terminal's keys and job control pass it by.
pid_t spawn_proxy(int control) {
  const std::string program = find_helper("sandlock-proxy");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, control, wire::kControlFd);
  for (const int stream : {0, 1, 2}) {
    posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  const std::array<char*, 2> argv{const_cast<char*>(program.c_str()), nullptr};
  pid_t pid = -1;
  const int error = posix_spawn(&pid, argv[0], &actions, &attributes, argv.data(), &argv[1]);
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) fail("run " + quote(program), error);
  return pid;
}

Fd open_option(std::string_view flag, const std::string& path, int flags) {
  Fd file = open_path(path, flags | O_NOCTTY, S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH);
  if (!file) throw PolicyError(cat(flag, ' ', quote(path), ": ", describe_errno(errno)));
  return file;
}

wire::Setup describe_setup(const Policy& policy, const Vault& vault) {
  wire::Setup setup{.trust_paths = plan::callers_trust(), .auth_rules = policy.http_auth};
  for (const Vault::Entry& entry : vault.entries()) {
    setup.names.push_back(entry.kept.label());
    setup.placeholders.push_back(entry.placeholder);
  }
  return setup;
}

}  // namespace

ProxyProcess::ProxyProcess(const Policy& policy, const Vault& vault) {
  auto [ours, theirs] = make_socket_pair(SOCK_SEQPACKET);
  control_ = std::move(ours);
  pid_ = spawn_proxy(theirs.get());
  theirs.reset();
  try {
    set_up(policy, vault);
  } catch (...) {
    stop();
    throw;
  }
}

void ProxyProcess::set_up(const Policy& policy, const Vault& vault) {
  const Fd setup = make_memfd("setup", wire::encode(describe_setup(policy, vault)));
  const Fd values = vault.as_file();
  const Fd answer = make_memfd("ready");
  // Neither is read here, since one file may hold both and init is a fork of this process.
  const Fd ca = policy.http_ca ? open_option("--http-ca", *policy.http_ca, O_RDONLY) : Fd();
  const Fd key = policy.http_key ? open_option("--http-key", *policy.http_key, O_RDONLY) : Fd();
  const std::array files{setup.get(), values.get(), answer.get(), ca.get(), key.get()};
  check(send_with_fds(control_.get(), "+", std::span(files).first(key ? 5 : 3)), "start the proxy");

  std::array<char, 1024> bytes;
  const ssize_t size = retry([&] { return read(control_.get(), bytes.data(), bytes.size()); });
  const std::string_view said(bytes.data(), std::max<ssize_t>(size, 0));
  if (said.empty()) throw SandboxError("sandlock-proxy died while it was starting");
  if (said != wire::kReadyWord) throw SandboxError(escape(said));
  lseek(answer.get(), 0, SEEK_SET);
  ready_ = wire::decode<wire::Ready>(read_all(answer.get()).value_or("")).value_or(wire::Ready{});
  if (ready_.authority.empty()) throw SandboxError("sandlock-proxy made no certificate authority");

  if (!policy.http_ca_out) return;
  // An earlier sandbox may have left a link or a FIFO there.
  const Fd out = open_option("--http-ca-out", *policy.http_ca_out,
                             O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK);
  if (!write_all(out.get(), authority())) fail("write the file of --http-ca-out");
}

void ProxyProcess::reaped(bool was_expected) {
  pid_ = -1;
  has_died_ = !was_expected;
}

void ProxyProcess::stop() {
  if (pid_ < 0) return;
  kill(pid_, SIGKILL);
  retry([this] { return waitpid(pid_, nullptr, 0); });
  pid_ = -1;
}

void ProxyProcess::write_trust(int root, const plan::Plan& plan) {
  const std::string& path = plan.trust_folder;
  const std::string action = cat("put the proxy's certificates in ", quote(parent_path(path)));
  const Fd above = open_inside(root, parent_path(path), O_PATH | O_DIRECTORY);
  check(above ? mkdirat(above.get(), last_name(path).c_str(), S_IRWXU) : -1, action);
  const Fd folder = open_at(above.get(), last_name(path), O_PATH | O_DIRECTORY | O_NOFOLLOW);
  const auto put = [&](const char* name, const std::string& text) {
    const Fd file = open_at(folder.get(), name, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR);
    if (!file || !write_all(file.get(), text)) fail(action);
  };
  put(plan::kTrustBundle, std::exchange(ready_.bundle, {}));
  put(plan::kJavaTrustStore, std::exchange(ready_.java_store, {}));
}

std::vector<broker::Gateway> find_gateways(plan::Plan& plan) {
  std::vector<broker::Gateway> gateways;
  for (const std::string& assignment : plan.environment) {
    const std::string name = assignment.substr(0, assignment.find('='));
    const std::string url = assignment.substr(std::min(assignment.size(), name.size() + 1));
    if (url.empty() ||
        std::ranges::count(words("http_proxy https_proxy all_proxy"), lower(name)) == 0) {
      continue;
    }
    const std::string whole = url.find("://") == std::string::npos ? "http://" + url : url;
    const auto place = lower(whole).starts_with("http://") ? HostPort::of_url(whole) : std::nullopt;
    if (place) {
      gateways.push_back({*place, environment(name.c_str()) == url});
    } else {
      plan.warnings.push_back(
          cat(name, " is not an http:// proxy, so secrets and HTTP rules cannot go through it"));
    }
  }
  return gateways;
}

}  // namespace sandlock::supervisor
