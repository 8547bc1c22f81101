// sandlock-serve FD: the program behind `sandlock serve`, which sends its settings through FD.
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/startup.hpp"
#include "base/text.hpp"
#include "e2b/fleet/prepare.hpp"
#include "e2b/fleet/rehearsal.hpp"
#include "e2b/http/listener.hpp"
#include "e2b/plan/ceiling.hpp"
#include "e2b/server/router.hpp"
#include "e2b/settings.hpp"
#include "e2b/wire/notice.hpp"
#include "sandlock/outcome.hpp"
#include "workspace/store.hpp"

namespace sandlock::e2b {
namespace {

constexpr rlim_t kEnoughFiles = 65536;

// The environment is changed here alone, before there is a second thread.
void prepare_environment(const Settings& settings) {
  unsetenv(kKeyVariable);  // NOLINT(concurrency-mt-unsafe)
  std::string program = settings.program;
  if (can_write(settings.policy, program)) {
    // A sandbox could put its own file there, and be run as the next one's supervisor. The file
    // that is held open cannot be changed while a supervisor runs from it.
    const int held = check(open_path(program, O_PATH).release(), "open the sandlock program");
    program = cat("/proc/", getpid(), "/fd/", held);
  }
  setenv("SANDLOCK_PROGRAM", program.c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
}

void raise_file_limit() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::max(files.rlim_cur, std::min(files.rlim_max, kEnoughFiles));
  setrlimit(RLIMIT_NOFILE, &files);
}

Fd catch_stop_signals() {
  std::signal(SIGPIPE, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    if (number != SIGHUP || action.sa_handler != SIG_IGN) sigaddset(&signals, number);  // nohup
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return Fd(check(signalfd(-1, &signals, SFD_CLOEXEC), "watch for signals"));
}

std::string find_helper() {
  const std::string path = join_path(parent_path(own_program()), "sandlock-files");
  const auto real = real_path(path);
  if (!real) fail("find the file helper " + quote(path));
  return *real;
}

// Stdout is closed afterwards, so that `eval "$(sandlock serve &)"` returns. An SDK that no longer
// reads the URLs goes by the domain, and so still not to the hosted service.
void announce(const Site& site, const std::string& key) {
  const std::string url = shell_quote(site.url());
  const std::string lines =
      cat("export E2B_API_URL=", url, "\nexport E2B_SANDBOX_URL=", url, "\nexport ", kKeyVariable,
          '=', shell_quote(key), "\nexport E2B_DOMAIN=", site.domain(), '\n');
  if (!write_all(STDOUT_FILENO, lines)) fail("print the server's address");
  dup2(open_path("/dev/null", O_WRONLY).get(), STDOUT_FILENO);
}

// --image and --from are no part of the ceiling, but say what `base` is.
Template take_base(Policy& policy) {
  return {.image = std::exchange(policy.image, std::nullopt),
          .snapshot = std::exchange(policy.from_snapshot, std::nullopt)};
}

// What no sandbox may see, even inside a grant: the others' files and tokens, and our own.
std::vector<std::string> secret_paths(const Settings& settings, const Shelf& shelf) {
  std::vector<std::string> paths{shelf.path(),
                                 workspace::make_store(settings.policy.workdir.value_or(""))};
  const std::string storage = settings.policy.fs_storage.value_or("");
  if (!storage.empty()) make_folders(absolute_path(storage), S_IRWXU);  // or the rehearsal fails
  for (const std::string& file : {settings.tls_key, settings.access_log, storage}) {
    if (const auto real = file.empty() || file == "-" ? std::nullopt : real_path(file))
      paths.push_back(*real);
  }
  return paths;
}

int prepare(Settings settings) {
  const Template base = take_base(settings.policy);
  settings.policy = policy_for_preparing(std::move(settings.policy));
  const Policy given = std::exchange(settings.policy, pin_paths(settings.policy));
  prepare_environment(settings);
  const Shelf shelf("");
  const Catalog catalog(shelf, base, {});
  const Planner planner(given, find_helper(), {}, secret_paths(settings, shelf));
  prepare_template(planner, catalog.offered().at("base"));
  return 0;
}

[[noreturn]] void serve(Settings settings) {
  raise_file_limit();
  const Template base = take_base(settings.policy);
  const Policy given = std::exchange(settings.policy, pin_paths(settings.policy));
  const std::string key = choose_key(settings);
  prepare_environment(settings);
  std::optional<Tls> tls;
  if (!settings.tls_key.empty()) tls.emplace(settings.tls_certificate, settings.tls_key);
  Listener listener({IpAddress::parse(settings.host).value(), settings.port}, tls);
  const Site site(listener.address(), tls.has_value(), settings.domain);
  const AccessLog log(settings.access_log);
  Shelf shelf(settings.policy.workdir.value_or(""));
  const Catalog catalog(shelf, base, settings.templates);
  // Only now, so that Ctrl-C ends a pull.
  const Fd stop = catch_stop_signals();
  Planner planner(given, find_helper(), site.as_rules(), secret_paths(settings, shelf));
  rehearse(planner, catalog);
  Fleet fleet(planner, shelf, catalog);
  Router router(fleet, site, log, key);
  int status = 0;
  try {
    announce(site, key);
    listener.run(std::bind_front(&Router::handle, &router), stop.get());
  } catch (const std::exception& error) {
    notice(error.what());
    status = kStatusFailure;
  }
  fleet.close();
  planner.homes().remove();
  _exit(status);  // connections' threads still use what lives here
}

}  // namespace
}  // namespace sandlock::e2b

int main(int argc, char** argv) {
  using namespace sandlock::e2b;
  return sandlock::run_main([&] {
    try {
      Settings settings = read_settings(argc == 2 ? argv[1] : "");
      if (settings.prepares) return prepare(std::move(settings));
      serve(std::move(settings));
    } catch (const std::exception& error) {
      notice(error.what());
    }
    return sandlock::kStatusFailure;
  });
}
