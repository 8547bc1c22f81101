// sandlock-serve FD: the program behind `sandlock serve`, which sends its settings through FD.
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/startup.hpp"
#include "base/text.hpp"
#include "e2b/http/listener.hpp"
#include "e2b/server/ceiling.hpp"
#include "e2b/server/routes.hpp"
#include "e2b/server/secrets.hpp"
#include "policy/options.hpp"
#include "sandlock/outcome.hpp"

namespace sandlock::e2b {
namespace {

constexpr const char* kKeyVariable = "E2B_API_KEY";
constexpr size_t kShortKey = 20;
constexpr rlim_t kEnoughFiles = 65536;

struct Settings {
  Policy policy;
  std::uint16_t port = 0;
  std::optional<std::string> key_file;
  std::string program;  // sandlock itself
};

// NAME=VALUE entries, each ended by a NUL; see cli/serve_command.cpp.
Settings read_settings(std::string_view descriptor) {
  const Fd file(to_number<int>(descriptor).value_or(-1));
  const std::string text = read_all(file.get()).value_or("");
  auto entries = split(text, '\0');
  if (entries.front() != "version=1") {
    throw PolicyError("sandlock-serve is started by the `sandlock serve` that it was built with");
  }
  Settings settings;
  for (const std::string_view entry : std::span(entries).subspan(1)) {
    if (entry.empty()) continue;
    const std::string_view name = entry.substr(0, entry.find('='));
    const std::string_view value = entry.substr(std::min(name.size() + 1, entry.size()));
    if (name == "port") {
      settings.port = to_number<std::uint16_t>(value).value_or(0);
    } else if (name == "key_file") {
      settings.key_file = value;
    } else if (name == "program") {
      settings.program = value;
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
  if (settings.key_file) {
    given = read_file(*settings.key_file);
    if (!given) fail("read the key from " + quote(*settings.key_file));
    const auto path = real_path(*settings.key_file);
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

// Stdout is closed afterwards, so that `eval "$(sandlock serve &)"` returns.
void announce(std::uint16_t port, const std::string& key) {
  const std::string url = cat("http://127.0.0.1:", port);
  const std::string lines = cat("export E2B_API_URL=", url, "\nexport E2B_SANDBOX_URL=", url,
                                "\nexport ", kKeyVariable, '=', shell_quote(key), '\n');
  if (!write_all(STDOUT_FILENO, lines)) fail("print the server's address");
  dup2(open_path("/dev/null", O_WRONLY).get(), STDOUT_FILENO);
}

[[noreturn]] void serve(Settings settings) {
  const Fd stop = catch_stop_signals();
  raise_file_limit();
  settings.policy = pin_paths(std::move(settings.policy));
  const std::string key = choose_key(settings);
  prepare_environment(settings);
  Listener listener(settings.port);
  Fleet fleet(settings.policy, find_helper(), listener.port());
  announce(listener.port(), key);
  int status = 0;
  try {
    listener.run(Router(fleet, key, listener.port()), stop.get());
  } catch (const std::exception& error) {
    notice(error.what());
    status = kStatusFailure;
  }
  fleet.close();
  _exit(status);  // connections' threads still use what lives here
}

}  // namespace
}  // namespace sandlock::e2b

int main(int argc, char** argv) {
  using namespace sandlock::e2b;
  return sandlock::run_main([&] {
    try {
      serve(read_settings(argc == 2 ? argv[1] : ""));
    } catch (const std::exception& error) {
      notice(error.what());
    }
    return sandlock::kStatusFailure;
  });
}
