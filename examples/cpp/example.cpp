// A captured run, a timeout, a sandbox that stays up, and a terminal.
#include <iostream>
#include <sandlock/sandlock.hpp>

using namespace std::chrono_literals;

int main() try {
  sandlock::Policy policy;
  policy.clean_env = true;

  auto result = sandlock::run(policy, {.argv = {"tr", "a-z", "A-Z"}, .input = "hello\n"});
  std::cout << "captured: " << result.out;

  result = sandlock::run(policy, {.argv = {"sh", "-c", "echo begun; sleep 60"}, .timeout = 1s});
  if (result.reason == sandlock::ExitReason::Timeout)
    std::cout << "timed out after: " << result.out;

  auto sandbox = sandlock::Sandbox::start(policy);
  if (!sandbox.run({{"sh", "-c", "echo kept > $TMPDIR/note"}}).success()) return 1;
  std::cout << "same sandbox: " << sandbox.run({{"sh", "-c", "cat $TMPDIR/note"}}).out;

  auto terminal =
      sandbox.spawn({.argv = {"stty", "size"}, .terminal = {{.rows = 30, .cols = 100}}});
  std::cout << "terminal: ";
  for (auto chunk = terminal.read(); chunk && !chunk->empty(); chunk = terminal.read()) {
    std::cout << *chunk;
  }
  sandbox.close();
} catch (const sandlock::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
