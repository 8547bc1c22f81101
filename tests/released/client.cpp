// Uses each kind of request that the first release's library can send. It is built against that
// release, and exits with 0 if every answer was right.
#include <csignal>
#include <iostream>
#include <sandlock/sandlock.hpp>
#include <source_location>

namespace {

using namespace sandlock;
using namespace std::chrono_literals;

void expect(bool holds, std::source_location at = std::source_location::current()) {
  if (!holds) throw Error("wrong answer at line " + std::to_string(at.line()));
}

void use_commands(const Sandbox& box) {
  const Result result = box.run({.argv = {"sh", "-c", "echo $K; exit 3"}, .env = {"K=v"}});
  expect(result.out == "v\n" && result.exit_code == 3);
  expect(box.run({.argv = {"sleep", "600"}, .timeout = 50ms}).reason == ExitReason::Timeout);

  Process parked = box.spawn({.argv = {"true"}, .parked = true});
  parked.start();
  expect(parked.wait().success());

  Process sleeper = box.spawn({.argv = {"sleep", "600"}});
  sleeper.pause();
  sleeper.resume();
  sleeper.signal(SIGUSR1);
  expect(sleeper.wait().signal == SIGUSR1);

  Process shell = box.spawn({.argv = {"sleep", "600"}, .terminal = TerminalSize{}});
  shell.resize({30, 100});
  expect(shell.foreground().pgid == shell.pid());
  expect(shell.terminate(1s).reason == ExitReason::Killed);

  box.spawn({.argv = {"sleep", "600"}}).keep();
}

}  // namespace

int main() try {
  expect(run({}, {.argv = {"echo", "fresh"}}).out == "fresh\n");
  Sandbox box = Sandbox::start({.max_processes = 50}, "library");
  use_commands(box);
  expect(box.inspect().find("max_processes") != std::string::npos);
  expect(list_sandboxes().size() == 1);
  expect(box.close().status == 0);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
